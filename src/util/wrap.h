/* Breaks text into lines, and makes it safe for a terminal. */
#pragma once

#include "util/util.h"

#define WIDEST 100

/* The cursor is at `column`, and later lines start at `indent`. Returns how many lines it takes,
 * and with no stream does only that. */
int wrap_print(FILE *stream, const char *text, int column, int indent, int width);
