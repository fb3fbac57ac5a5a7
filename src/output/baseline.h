/* A recording that has only what tells one bug from another, and so is the same in every run. */
#pragma once

#include "record/stream.h"

/* It is written when the summary arrives. */
struct sink *baseline_sink_new(FILE *stream);
