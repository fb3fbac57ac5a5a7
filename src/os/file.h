/* Opens output files safely, whatever privilege the program has. */
#pragma once

#include "util/util.h"

/*
 * NULL or "-" is standard output. A file created under sudo belongs to the invoking user, and a
 * link planted by another user is not followed. An existing file keeps its contents, and writes go
 * to its end, until output_truncate(): a run that fails to start loses nothing.
 * Returns NULL after a message.
 */
FILE *output_open(const char *path);
void output_truncate(FILE *stream);

/*
 * Closes the stream and returns an exit status. `error` is the negative errno of an earlier write,
 * or 0. A failure gets one message, but for a closed pipe, which is no failure.
 */
int output_close(FILE *stream, const char *path, int error);
