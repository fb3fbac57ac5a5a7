/* The rounds of a finding, as text in two lanes. */
#ifndef NP_OUTPUT_TEXT_TIMELINE_H
#define NP_OUTPUT_TEXT_TIMELINE_H

#include <stdio.h>

#include "record/finding.h"

void text_print_timeline(FILE *stream, const struct finding *finding, int width);

#endif
