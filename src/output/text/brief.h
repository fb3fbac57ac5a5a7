/* A finding in a few lines. */
#ifndef NP_OUTPUT_TEXT_BRIEF_H
#define NP_OUTPUT_TEXT_BRIEF_H

#include <stdio.h>

#include "output/sentences.h"

/* Prints the fields that matter most and fit in `room` lines. */
void brief_print(FILE *stream, const struct finding *finding, const struct sentences *said,
		 unsigned int extras, int room, int width);

#endif
