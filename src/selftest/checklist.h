/* The lines that `doctor` prints. */
#ifndef NP_SELFTEST_CHECKLIST_H
#define NP_SELFTEST_CHECKLIST_H

#include <stdbool.h>
#include <stddef.h>

enum grade {
	GRADE_OK,
	GRADE_NOTE, /* tracing works, with a limit or a surprise */
	GRADE_FAIL,
};

/* Prints one check to standard output, wrapped and safe for a terminal. */
void checklist_print(enum grade grade, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The first line of a file in /proc or /sys, without its newline. */
bool setting_read(const char *path, char *text, size_t size);

#endif
