/* Finds the runtime in a process. */
#pragma once

#include "stack/maps.h"
#include "stack/script.h"

struct interpreter {
	enum { INTERPRETER_NONE, INTERPRETER_KNOWN, INTERPRETER_UNKNOWN } status;
	struct script script;
	char note[SCRIPT_NOTE_SIZE]; /* if it is unknown */
};

/* Whether a file's name is that of a runtime, or of its library. */
bool interpreter_is_named(const char *name);

/* Leaves it INTERPRETER_NONE also if the process has not yet loaded or started one. */
void interpreter_find(struct interpreter *interpreter, pid_t pid, const struct maps *maps, int proc,
		      int root);
void interpreter_clear(struct interpreter *interpreter);
