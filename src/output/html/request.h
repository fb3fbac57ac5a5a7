/* One delayed request as a bar, with its stalls in their places. */
#ifndef NP_OUTPUT_HTML_REQUEST_H
#define NP_OUTPUT_HTML_REQUEST_H

#include <stdio.h>

#include "record/model.h"

void request_print(FILE *out, const struct request *request);

#endif
