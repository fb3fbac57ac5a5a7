/* Fills a finding's facts into the sentences of the tables. */
#pragma once

#include "record/finding.h"

#define SAY(sentence, ...) text_append(sentence, SENTENCE_SIZE, __VA_ARGS__)

/* Adds `text` to the sentence, with each {fact} filled in. */
void template_add(char sentence[SENTENCE_SIZE], const char *text, const struct finding *finding);
