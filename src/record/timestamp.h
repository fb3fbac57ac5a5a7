/* RFC 3339 times, as microseconds since the Unix epoch. */
#pragma once

#include "util/util.h"

#define TIMESTAMP_SIZE 40

/* "2026-01-31T12:00:01.113000Z"; returns `text`. */
const char *timestamp_format(int64_t time_us, char text[TIMESTAMP_SIZE]);

/* Takes any offset and any number of decimals, for the years 1970 to 9999. */
bool timestamp_parse(const char *text, int64_t *time_us);
