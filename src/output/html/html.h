/* One self-contained page, written when the summary arrives. */
#ifndef NP_OUTPUT_HTML_HTML_H
#define NP_OUTPUT_HTML_HTML_H

#include "record/stream.h"

struct sink *html_sink_new(FILE *stream);

#endif
