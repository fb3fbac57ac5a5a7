/* Splits a file into lines of UTF-8, whether it is plain, gzip or UTF-16. */
#pragma once

#include "os/unzip.h"

#ifndef LINE_LIMIT
#define LINE_LIMIT ((size_t)1 << 20)
#endif

enum line_status {
	LINE_READ,
	LINE_END,
	LINE_END_EARLY, /* a gzip stream stops short; all that it held has been read */
	LINE_TOO_LONG,
	LINE_UNREADABLE, /* lines_problem() says why */
};

struct line {
	const char *text; /* until the next call; never empty, and without its ending */
	size_t length;
	uint64_t number; /* set whatever the status */
};

struct lines;

/* Takes over the descriptor. */
struct lines *lines_new(int fd);
void lines_free(struct lines *lines);

struct unzip *lines_file(const struct lines *lines);

enum line_status lines_next(struct lines *lines, struct line *line);
const char *lines_problem(const struct lines *lines);
