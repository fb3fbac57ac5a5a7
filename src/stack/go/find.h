/* Finds Go's tables in a program, however it was linked. */
#ifndef NP_STACK_GO_FIND_H
#define NP_STACK_GO_FIND_H

#include <libelf.h>

#include "stack/go/tables.h"

/* Copies them. False, with none, if they can't be found. */
bool go_tables_read(struct go_tables *go, Elf *elf, int fd);
void go_tables_free(struct go_tables *go);

#endif
