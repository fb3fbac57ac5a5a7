/* Which programs the features need, and when they are attached. */
#pragma once

#include "live/probe/object.h"

void programs_select(struct object *object);
bool programs_attach(struct object *object, char problem[PROBE_PROBLEM_SIZE]);
void programs_detach(struct object *object);

/* Those that wait: for a spell, or else for TCP_QUICKACK. Returns false if it failed. */
bool programs_switch(struct object *object, bool of_spells, bool on);

struct skips programs_missed(const struct object *object);
