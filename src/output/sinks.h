/* The sinks that write a file. */
#pragma once

#include "record/stream.h"

#define NO_TIME (-1) /* as a record's time, it is left out */

/* JSON Lines: the format of a recording. */
struct sink *json_sink_new(FILE *stream);

/* These write when the summary arrives. A baseline has only what tells one bug from another. */
struct sink *html_sink_new(FILE *stream);
struct sink *baseline_sink_new(FILE *stream);
