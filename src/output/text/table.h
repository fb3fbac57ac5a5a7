/* The lines of a trace as they come: one for each stall, until they repeat. */
#pragma once

#include "record/model.h"

#define TABLE_KINDS 256

/* Starts as zero but for the first three. */
struct text_table {
	FILE *stream;
	bool folds;
	bool explain;
	bool has_lines;
	/* The kinds of line seen lately. One can push another out, which is then shown afresh. */
	struct line_kind {
		uint64_t hash;
		uint64_t shown;
		uint64_t folded, folded_us;
		int64_t told_us, last_us;
		char comm[NAME_SIZE];
		struct endpoint service;
		const char *what;
	} kinds[TABLE_KINDS];
};

/* Ignores a record that has no line. */
void text_table_print(struct text_table *table, const struct record *record);

/* Tells of the lines that are still folded. */
void text_table_finish(struct text_table *table);
