/* The cards of before and after: against a baseline, and of a trial. */
#pragma once

#include "record/finding.h"

void comparison_print_finding(FILE *out, const struct finding *finding);
void comparison_print_trial(FILE *out, const struct trial *trial);
