/* Finds Go's tables in a program, however it was linked. */
#pragma once

#include <libelf.h>

#include "stack/go/tables.h"

/* Copies them. False, with none, if they can't be found. */
bool go_tables_read(struct go_tables *go, Elf *elf, int fd);
void go_tables_free(struct go_tables *go);
