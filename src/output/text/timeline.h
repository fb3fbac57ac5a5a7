/* The rounds of a finding, as text in two lanes. */
#pragma once

#include "record/finding.h"

void text_print_timeline(FILE *stream, const struct finding *finding, int width);
