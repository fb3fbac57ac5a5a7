/* Where the time on TCP went: a row for each program and service. */
#pragma once

#include "record/words.h"

#define CALL_ROWS 8

/* Starts as NULL. */
struct calls;

/* Its text is not escaped. */
struct call_row {
	char who[PHRASE_SIZE];
	char exchanges[DURATION_SIZE], median[DURATION_SIZE], total[DURATION_SIZE];
	char of_which[PHRASE_SIZE];
	uint64_t total_us, parts_us[PART_COUNT];
};

/* Takes a record of any type. */
void calls_add(struct calls **calls, const struct record *record);
void calls_free(struct calls **calls);

/* Fills in the largest, and returns how many there are in all. */
size_t calls_rank(struct calls **calls, struct call_row rows[CALL_ROWS]);
