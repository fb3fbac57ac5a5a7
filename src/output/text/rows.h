/* The labelled lines that both forms of a finding have. A text is "" if there is none. */
#pragma once

#include "output/sentences.h"
#include "record/words.h"

#define LABEL_WIDTH 11

void row_print(FILE *stream, const char *label, const char *text, int width);

const char *row_host(const struct finding *finding, char where[SENTENCE_SIZE]);
const char *row_command(const struct finding *finding, unsigned int extras, const char *command,
			char line[PHRASE_SIZE]);

/* A place that the baseline lacks is the one to show. */
const char *row_place(const struct finding *finding, char line[SENTENCE_SIZE]);

/* Unless that is the fix itself. */
const char *row_setting(const struct sentences *said);

/* A finding in a few lines. Prints the fields that matter most and fit in `room` lines. */
void brief_print(FILE *stream, const struct finding *finding, const struct sentences *said,
		 unsigned int extras, int room, int width);

/* The rounds of a finding, as text in two lanes. */
void text_print_timeline(FILE *stream, const struct finding *finding, int width);
