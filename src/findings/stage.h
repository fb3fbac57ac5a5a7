/* Puts the findings into a stream of records. */
#pragma once

#include "findings/baseline.h"
#include "record/stream.h"

/*
 * A stage that passes every record on to `next`, which it then owns. Before the summary it sends
 * the findings, each followed by its trial, and in the summary it sets the counts of stalls to what
 * it saw. `source` and `baseline` may be NULL.
 */
struct sink *findings_stage_new(struct sink *next, const struct source *source,
				struct baseline *baseline);
