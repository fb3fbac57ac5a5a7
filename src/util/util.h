/* What every file has: the usual parts of the C library, diagnostics, allocation and clocks. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "util/text.h"

#ifndef ARRAY_SIZE /* libiberty has the same */
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif
#define UNUSED __attribute__((unused))
#define LIBEVENT_ARGS int fd UNUSED, short what UNUSED /* the start of each callback's */
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Empties a uthash table, and runs `statement` on each `item` before it is freed. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is the name that it declares */
#define HASH_DRAIN(table, item, statement)                                                         \
	do {                                                                                       \
		__typeof__(table) item = (table), next_;                                           \
		HASH_CLEAR(hh, table);                                                             \
		for (; (item); (item) = next_) {                                                   \
			next_ = (item)->hh.next;                                                   \
			statement;                                                                 \
			free(item);                                                                \
		}                                                                                  \
	} while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A variable that is closed at the end of its block, if it is open. The first keeps errno. */
#define AUTO_FD __attribute__((cleanup(close_fd))) int
#define AUTO_FILE __attribute__((cleanup(close_file))) FILE
#define AUTO_DIR __attribute__((cleanup(close_dir))) DIR
void close_fd(const int *fd);
void close_file(FILE **file);
void close_dir(DIR **folder);

/* The start of a small file, as a string; "" if it can't be read. */
const char *file_start(int folder, const char *path, char *text, size_t size);
#define SETTING(path) file_start(AT_FDCWD, path, (char[128]){}, 128)

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_STALLED };

/* One line on standard error. Control characters in it are escaped. */
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define log_warning(...) log_error("warning: " __VA_ARGS__)
#define log_note log_error /* which adds no word of its own */

/* These exit with a message when memory runs out. xalloc() zeroes. */
void *must(void *allocated) __attribute__((returns_nonnull));
void *xalloc(size_t size) __attribute__((returns_nonnull, malloc));
void *xshare(size_t size) __attribute__((returns_nonnull)); /* with later forks, until exit */
void *xcopy(const void *source, size_t size) __attribute__((returns_nonnull));
/* NOLINTNEXTLINE(readability-redundant-declaration): where libiberty.h came first */
char *xstrdup(const char *text) __attribute__((returns_nonnull));

/* Of the whole 8-byte words of a key. uthash's own goes byte by byte, too slow for long ones. */
unsigned int hash_words(const void *key, size_t size);

/* Gives back the heap and the pages of code and data that were needed only until now. */
void memory_shed(void);

uint64_t clock_ns(clockid_t clock);
int64_t wall_clock_us(void);

/* Breaks text into lines, and makes it safe for a terminal. */
#define WIDEST 100

/* The cursor is at `column`, and later lines start at `indent`. Returns how many lines it takes,
 * and with no stream does only that. */
int wrap_print(FILE *stream, const char *text, int column, int indent, int width);
