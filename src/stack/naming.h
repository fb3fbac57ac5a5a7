/* Collects the frames of one address in compiled code: a function, and those inlined in it. */
#pragma once

#include <elfutils/libdw.h>

#include "record/stack.h"

struct elf_tables;

#define MOST_INLINED 24
#define FUNCTION_SIZE 160
#define FILE_SIZE 120

struct naming {
	size_t count;
	struct frame frames[MOST_INLINED];
	char functions[MOST_INLINED][FUNCTION_SIZE], files[MOST_INLINED][FILE_SIZE];
};

/* Innermost first. `length` is of the name. A `path` of "" means that there is no line. */
static inline void naming_add(struct naming *naming, const char *name, size_t length,
			      const char *path, uint32_t line, bool inlined)
{
	size_t at = naming->count++;

	naming->frames[at] = (struct frame){
		.function = text_from_bytes(name, length, naming->functions[at], FUNCTION_SIZE),
		.file = text_from_bytes(owner_path(RUNTIME_NATIVE, path), SIZE_MAX,
					naming->files[at], FILE_SIZE),
		.module = "",
		.line = *path ? line : 0,
		.inlined = inlined,
	};
}

/*
 * Returns, for free(), a frame for each inlined call and then for the function that holds them, or
 * none if nothing is known. They have no module yet. `dwarf` may be NULL.
 */
struct stack *names_describe(const struct elf_tables *tables, Dwarf *dwarf, uint64_t address);
