/* A round as a sequence diagram in SVG. */
#pragma once

#include "record/finding.h"

void diagram_print(FILE *out, const struct finding *finding, const struct round *round,
		   const char *caption);
