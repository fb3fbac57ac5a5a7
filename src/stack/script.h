/* What the readers of each interpreter's frames share. No address from a target is trusted. */
#ifndef NP_STACK_SCRIPT_H
#define NP_STACK_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "control.h"
#include "record/model.h"

#define SCRIPT_NAME_SIZE 160
#define SCRIPT_PATH_SIZE 512
#define SCRIPT_SYMBOLS 3
#define SCRIPT_NOTE_SIZE 160

/* Another process's memory, or made-up memory. */
struct memory {
	bool (*read)(const struct memory *memory, uint64_t address, void *out, size_t size);
};

/* 0 if it can't be read. */
static inline uint64_t memory_number(const struct memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return memory->read(memory, address, &number, size) ? number : 0;
}

static inline uint64_t memory_word(const struct memory *memory, uint64_t address)
{
	return memory_number(memory, address, sizeof(uint64_t));
}

/* One interpreter in one process. */
struct script {
	const struct language *language;
	struct np_runtime runtime;
	uint64_t symbols[SCRIPT_SYMBOLS]; /* the addresses of the language's; 0 for one that is
					     missing */
	unsigned int version;
	uint32_t name, file, lines, first_line, instructions,
		text; /* offsets, as the language needs */
};

struct script_place {
	char function[SCRIPT_NAME_SIZE];
	char file[SCRIPT_PATH_SIZE]; /* "" for a function that is built in */
	unsigned int line;
};

enum script_status { SCRIPT_KNOWN, SCRIPT_STARTING, SCRIPT_UNKNOWN };
enum place_status { PLACE_NAMED, PLACE_NO_CALL, PLACE_UNREADABLE };

struct language {
	const char *name;
	enum runtime runtime;
	/* A file that defines the first is this language's interpreter. */
	const char *symbols[SCRIPT_SYMBOLS];
	/* Fills in the rest of `script`, or else `note`. `file` is the name of that file. */
	enum script_status (*identify)(struct script *script, const struct memory *memory,
				       const char *file, char note[SCRIPT_NOTE_SIZE]);
	enum place_status (*place)(const struct script *script, const struct memory *memory,
				   const struct np_script_frame *frame, struct script_place *place);
};

extern const struct language python_language, php_language;

#endif
