/* Names generated code from the /tmp/perf-PID.map that its runtime writes. */
#pragma once

#include "util/util.h"

/* A map can be huge, so only the names of addresses that were asked for are kept. */
struct jit_names;

struct jit_names *jit_names_new(void);

/* Looks up these addresses, and reads what the runtime has added since the last call. */
void jit_names_update(struct jit_names *names, int proc, int root, const uint64_t *addresses,
		      size_t count);

/* NULL if the map does not name the address. */
const char *jit_names_find(const struct jit_names *names, uint64_t address);
