/* Keeps untrusted bytes as text. Output is cut at a whole character and always terminated. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* C0 and C1 controls, line separators and the marks that change the direction of text. */
bool text_steers_terminal(uint32_t code);

/* Copies up to `length` bytes or a NUL, spelling each byte that is not valid UTF-8 as \xNN. */
const char *text_from_bytes(const char *bytes, size_t length, char *out, size_t size);

/* The same, and also spells out whatever would steer a terminal or reorder its line. */
const char *text_for_terminal(const char *text, char *out, size_t size);

static inline bool text_starts(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* Adds to the string in `out`, and returns that. */
char *text_append(char *out, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* These last to the end of the block. */
#define SAFE(text) text_for_terminal(text, (char[4096]){}, 4096)
#define FORMAT(...) text_append((char[PATH_MAX]){}, PATH_MAX, __VA_ARGS__)
