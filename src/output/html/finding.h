/* The three places where a finding appears on the page. `rank` counts from 1. */
#pragma once

#include "record/finding.h"

/* "php: 29 of 30 exchanges stalled, by Nagle + delayed ACK", unescaped. */
void finding_headline(const struct finding *finding, char text[SENTENCE_SIZE]);

/* `worst_us` is the time held that fills the row's bar. */
void finding_print_row(FILE *out, const struct finding *finding, size_t rank, uint64_t worst_us);
void finding_print_card(FILE *out, const struct finding *finding, size_t rank);
