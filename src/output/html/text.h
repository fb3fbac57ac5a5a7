/* Puts text and figures into markup. */
#pragma once

#include "util/util.h"

#define HTML_COUNT_SIZE 28

/*
 * Writes `markup` with each $ replaced by the next string, escaped for an element or a quoted
 * attribute. Untrusted text reaches a page in no other way.
 */
void html_print(FILE *out, const char *markup, ...);

/* "1,234,567"; returns `text`. */
const char *html_count(uint64_t count, char text[HTML_COUNT_SIZE]);
#define GROUPED(count) html_count(count, (char[HTML_COUNT_SIZE]){})

/* "2026-01-31 12:00:01", cut to `length` characters from `from`; returns `text`. */
#define HTML_TIME_SIZE 40
const char *html_time(int64_t time_us, size_t from, size_t length, char text[HTML_TIME_SIZE]);
