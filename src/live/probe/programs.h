/* Which programs the features need, and when they are attached. */
#ifndef NP_LIVE_PROBE_PROGRAMS_H
#define NP_LIVE_PROBE_PROGRAMS_H

#include "live/probe/object.h"

/* `dropped` has a bit for each optional one that is to be left out. */
void programs_select(struct object *object, uint32_t dropped);
bool programs_drop_unloadable(struct object *object, uint32_t *dropped);
bool programs_attach(struct object *object, char problem[PROBE_PROBLEM_SIZE]);
void programs_detach(struct object *object);

/* Those that wait: for TCP_QUICKACK, and for a spell. The second returns false if it failed. */
void programs_attach_late(struct object *object);
bool programs_switch_detail(struct object *object, bool on);

struct skips programs_missed(const struct object *object);

#endif
