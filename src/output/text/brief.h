/* A finding in a few lines. */
#pragma once

#include "output/sentences.h"

/* Prints the fields that matter most and fit in `room` lines. */
void brief_print(FILE *stream, const struct finding *finding, const struct sentences *said,
		 unsigned int extras, int room, int width);
