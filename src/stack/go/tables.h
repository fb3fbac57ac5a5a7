/* The tables that Go keeps for its own tracebacks, which stripping leaves. From Go 1.18. */
#pragma once

#include "record/model.h"
#include <libelf.h>

struct go_bytes {
	const uint8_t *data;
	size_t size;
};

struct go_tables {
	struct go_bytes lines;	   /* the pclntab */
	struct go_bytes functions; /* their data, with the trees of inlined calls */
	uint64_t text;
};

/* How far the function at an address has moved the stack pointer; negative if not Go's. */
int64_t go_frame_size(const struct go_tables *go, uint64_t address);

/* As names_describe(); NULL if the address is not Go's. */
struct stack *go_describe(const struct go_tables *go, uint64_t address);

/* Whether the first trees of inlined calls in `functions` are those that `lines` describes. */
bool go_tables_agree(const struct go_tables *go);

/* The last byte of the tables' magic number, or 0 if they are of no version that is known. */
uint8_t go_version(struct go_bytes lines);

#define GO_1_18 0xf0
#define GO_1_20 0xf1

/* Copies Go's tables from a program, however it was linked. False, with none, if it has none. */
bool go_tables_read(struct go_tables *go, Elf *elf, int fd);
void go_tables_free(struct go_tables *go);
