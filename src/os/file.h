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

/* Questions about the files that a report is given. NULL and "-" are the standard streams. */
bool path_is_standard(const char *path);

/* These two see through links, and through other spellings of a path. */
bool path_would_overwrite(const char *output, const char *input);
bool path_same_output(const char *one, const char *other);

/* 0 unless all are regular files. */
uint64_t paths_total_size(char *const *inputs, int count);
