/* The processes whose stacks are read: their mappings, and the interpreter that each may have. */
#pragma once

#include <uthash.h>

#include "stack/interpreter.h"
#include "stack/jit.h"

struct target {
	uint32_t pid;
	struct maps maps;
	struct jit_names *jit;
	struct interpreter interpreter;
	uint64_t next_miss_ns; /* until then, an unknown address is no reason to read the maps */
	int proc, root;	       /* while it is open; either can be -1 */
	UT_hash_handle hh;
};

/* Starts as zero but for the first two, which may be NULL. */
struct targets {
	void (*found)(void *context, const struct np_image *image,
		      const struct np_runtime *runtime);
	void *context;
	struct target *table; /* least recently used first */
	bool has_warned;
};

/* Brings what is known of the process up to date. Close it before opening another. */
struct target *target_open(struct targets *targets, uint32_t pid, uint32_t tid);
void target_close(struct target *target);

void target_read_maps(struct targets *targets, struct target *target);

/* Looks for an interpreter, unless one was found before, and tells `found` of one that is known. */
void target_examine(struct targets *targets, struct target *target);

/* Whether it is a fork of a process whose runtime has been found. */
bool targets_know_image(const struct targets *targets, uint32_t pid);

void targets_clear(struct targets *targets);
