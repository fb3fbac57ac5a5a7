/* Puts a finding's facts into the sentences that every output shares. They are not escaped. */
#pragma once

#include "record/finding.h"

/* Any may be empty. */
struct sentences {
	char calls[SENTENCE_SIZE]; /* the start of the pattern */
	char gist[SENTENCE_SIZE];  /* the cause, with the least of why */
	char pattern[SENTENCE_SIZE];
	char why[SENTENCE_SIZE];    /* what the peer or the kernel did */
	char cost[SENTENCE_SIZE];   /* the basis of the impact */
	char impact[SENTENCE_SIZE]; /* "Blocking: ", and then the cost */
	char fix[SENTENCE_SIZE];
	char alternatives[SENTENCE_SIZE];
	char route[SENTENCE_SIZE]; /* the cure at the receiver's host */
	char one_liner[SENTENCE_SIZE];
	char stack_note[SENTENCE_SIZE];
	char filter[12 * FINDING_FRAMES + 32]; /* Wireshark's */
};

void sentences_write(const struct finding *finding, struct sentences *said);

/* Fills a finding's facts into the sentences of the tables. */
#define SAY(sentence, ...) text_append(sentence, SENTENCE_SIZE, __VA_ARGS__)

/* Adds `text` to the sentence, with each {fact} filled in. */
void template_add(char sentence[SENTENCE_SIZE], const char *text, const struct finding *finding);
