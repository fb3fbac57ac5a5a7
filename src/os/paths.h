/* Questions about the files that a report is given. NULL and "-" are the standard streams. */
#pragma once

#include "util/util.h"

bool path_is_standard(const char *path);

/* These two see through links, and through other spellings of a path. */
bool path_would_overwrite(const char *output, const char *input);
bool path_same_output(const char *one, const char *other);

/* 0 unless all are regular files. */
uint64_t paths_total_size(char *const *inputs, int count);
