/* Plain text for a terminal or a log. */
#pragma once

#include "record/finding.h"
#include "record/stream.h"

struct text_style {
	bool live;    /* a running trace, rather than a report */
	bool lines;   /* a line for each stall, and not only the findings */
	bool quiet;   /* the line that says what is traced goes to standard error */
	bool trial;   /* `try`, which says itself what it traces */
	bool proofs;  /* the processes still run, so a trial can be suggested */
	bool explain; /* findings in full, ACK-mode changes and timelines */
	bool stacks;
};

struct sink *text_sink_new(FILE *stream, struct text_style style);

enum text_extra {
	TEXT_TIMELINE = 1,
	TEXT_PROOF = 2,
	TEXT_ONLY_FIX = 4,
	TEXT_FULL = 8,
	TEXT_STACKS = 16
};

/* One finding, wrapped to `width` columns and safe for a terminal. */
void text_print_finding(FILE *stream, const struct finding *finding, unsigned int extras,
			int width);

/* Below its finding. */
void text_print_trial(FILE *stream, const struct trial *trial, int width);
