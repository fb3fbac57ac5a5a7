/* When the agent's detailed hooks are wanted. No I/O and no clock. */
#pragma once

#include "record/model.h"

#define SPELL_STREAMS 1024

struct spell {
	uint64_t linger_ns;
	uint64_t until_ns;			  /* the hooks are wanted before this */
	struct np_conn_id streams[SPELL_STREAMS]; /* harmless ones; one can push out another */
	uint64_t senders[SPELL_STREAMS];	  /* that have had their first look; the same */
};

/* As each event comes, so that a spell begins before the next stall. */
void spell_hear(struct spell *spell, const struct np_header *event);

/* Once a stall is judged. Returns whether it shows a harmless stream, which needs no more looks. */
bool spell_weigh(struct spell *spell, const struct stall *stall, uint64_t now_ns);
