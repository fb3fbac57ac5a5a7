/* Finds the function, file and line of an address in one ELF file. */
#pragma once

#include "record/model.h"
#include "stack/file.h"

/*
 * Returns, for free(), a frame for each inlined call and then for the function that holds them, or
 * none if nothing is known. They have no module yet. `dwarf` may be NULL.
 */
struct stack *names_describe(const struct elf_tables *tables, Dwarf *dwarf, uint64_t address);
