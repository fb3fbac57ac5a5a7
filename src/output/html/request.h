/* One delayed request as a bar, with its stalls in their places. */
#pragma once

#include "record/model.h"

void request_print(FILE *out, const struct request *request);
