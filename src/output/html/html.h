/* One self-contained page, written when the summary arrives. */
#pragma once

#include "record/stream.h"

struct sink *html_sink_new(FILE *stream);
