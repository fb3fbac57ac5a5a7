/* The lines that `doctor` prints. */
#pragma once

#include "util/util.h"

enum grade {
	GRADE_OK,
	GRADE_NOTE, /* tracing works, with a limit or a surprise */
	GRADE_FAIL,
};

/* Prints one check to standard output, wrapped and safe for a terminal. */
void checklist_line(enum grade grade, const char *name, const char *text);
#define checklist_print(grade, name, ...) checklist_line(grade, name, FORMAT(__VA_ARGS__))

/* Prints the checks that need no privilege. False if they rule tracing out. */
bool checks_host(const char *btf_path);

/* The timer tick, and the settings of this network namespace that change when ACKs are sent. */
void checks_ack_settings(void);
