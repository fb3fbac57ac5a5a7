/* The parts of the page, each of which has a file in this folder. */
#pragma once

#include "record/finding.h"

/* page.html and page.css, embedded when the program is built. */
extern const char html_template[];
extern const char html_style[];

/* The cards of before and after: against a baseline, and of a trial. */
void comparison_print_finding(FILE *out, const struct finding *finding);
void comparison_print_trial(FILE *out, const struct trial *trial);

/* A round as a sequence diagram in SVG. */
void diagram_print(FILE *out, const struct finding *finding, const struct round *round,
		   const char *caption);

/* "php: 29 of 30 exchanges stalled, by Nagle + delayed ACK", unescaped. */
void finding_headline(const struct finding *finding, char text[SENTENCE_SIZE]);

/* `rank` counts from 1. `worst_us` is the time held that fills the row's bar. */
void finding_print_row(FILE *out, const struct finding *finding, size_t rank, uint64_t worst_us);
void finding_print_card(FILE *out, const struct finding *finding, size_t rank);

/* One delayed request as a bar, with its stalls in their places. */
void request_print(FILE *out, const struct request *request);
