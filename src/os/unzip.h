/* Reads a file whose parts may be plain or gzip, as `cat log.1.gz log` makes. */
#pragma once

#include "util/util.h"

#define UNZIP_PEEK_SIZE 12

struct unzip;

/* Takes over the descriptor. */
struct unzip *unzip_new(int fd);
void unzip_free(struct unzip *file);

/* Both give fewer bytes only at the end, or after a problem. */
size_t unzip_read(struct unzip *file, void *out, size_t size);
size_t unzip_peek(struct unzip *file, uint8_t out[UNZIP_PEEK_SIZE]);

/* From here on a plain part may hold any bytes, and so lasts to the end of the file. */
void unzip_expect_binary(struct unzip *file);

/* Why the reading ended early, or NULL. */
const char *unzip_problem(const struct unzip *file);

/* At the end: whether it came in the middle of a gzip part. */
bool unzip_is_cut(const struct unzip *file);

/* How much of the file is behind us, in its own bytes. */
uint64_t unzip_position(const struct unzip *file);
