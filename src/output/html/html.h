/* One self-contained page, written when the summary arrives. */
#ifndef NP_OUTPUT_HTML_HTML_H
#define NP_OUTPUT_HTML_HTML_H

#include "record/stream.h"

/* The start record's `until_us` bounds the chart of stalls over time. */
struct sink *html_sink_new(FILE *stream);

#endif
