/* Before and after, side by side, as the text and the page both show it. */
#pragma once

#include "record/words.h"

#define COMPARISON_ROWS 10

struct comparison {
	const char *heads[2];
	size_t count;
	struct comparison_row {
		const char *label;
		char cells[2][2 * DURATION_SIZE];
	} rows[COMPARISON_ROWS];
};

void comparison_of_trial(const struct trial *trial, struct comparison *comparison);

/* With its baseline. It has no rows if there were no stalls there. */
void comparison_of_finding(const struct finding *finding, struct comparison *comparison);

/* "Cured: the stalls ended... TCP_NODELAY was set on 3 sockets, and taken off again." */
const char *comparison_verdict(const struct trial *trial, char text[SENTENCE_SIZE]);

/* "Against the baseline: 1 new, 2 known, 0 gone." */
const char *comparison_totals(const struct summary *summary, char text[PHRASE_SIZE]);
