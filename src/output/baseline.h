/* A recording that has only what tells one bug from another, and so is the same in every run. */
#ifndef NP_OUTPUT_BASELINE_H
#define NP_OUTPUT_BASELINE_H

#include "record/stream.h"

/* It is written when the summary arrives. */
struct sink *baseline_sink_new(FILE *stream);

#endif
