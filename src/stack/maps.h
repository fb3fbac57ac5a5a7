/* Where a process keeps its code, from /proc. `proc` is a descriptor for its directory, or -1. */
#pragma once

#include "stack/image.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	char *path; /* NULL for generated code */
	bool used;  /* some stack has passed through it */
	struct image_key image;
};

/* Differs after an exec, and for another process with the same PID. */
struct incarnation {
	uint64_t started;
	uint64_t code;
	uint64_t stack;
};

struct maps {
	struct incarnation incarnation;
	uint64_t read_ns;
	size_t count;
	struct mapping *mappings;
};

FILE *proc_fopen(int proc, const char *name);

/* False for a process that has exited. */
bool incarnation_read(struct incarnation *incarnation, int proc);

/* Returns 0 or a negative errno. What was known of a process that has exited is kept. */
int maps_read(struct maps *maps, int proc);
void maps_clear(struct maps *maps);

/* True if the process has been replaced, or has unmapped a file that its stacks used. */
bool maps_are_stale(const struct maps *maps, int proc);

struct mapping *maps_find(const struct maps *maps, uint64_t address);

/* Returns a descriptor for the mapped file, or -1. */
int mapping_open(const struct mapping *mapping, int proc, int root);
