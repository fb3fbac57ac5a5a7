/* Fills a finding's facts into the sentences of the tables. */
#ifndef NP_OUTPUT_TEMPLATE_H
#define NP_OUTPUT_TEMPLATE_H

#include "record/finding.h"
#include "util/text.h"

#define SAY(sentence, ...) text_append(sentence, SENTENCE_SIZE, __VA_ARGS__)

/* Adds `text` to the sentence, with each {fact} filled in. */
void template_add(char sentence[SENTENCE_SIZE], const char *text, const struct finding *finding);

#endif
