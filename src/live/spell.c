#include "live/spell.h"

#include <sys/param.h>

static void spell_prolong(struct spell *spell, uint64_t now_ns)
{
	spell->until_ns = MAX(spell->until_ns, now_ns + spell->linger_ns);
}

void spell_hear(struct spell *spell, const struct np_header *event)
{
	const struct np_hold_event *hold = (const void *)event;

	if (event->type == NP_EVENT_HINT ||
	    (event->type == NP_EVENT_HOLD && (hold->hold.flags & NP_HOLD_UNSEEN)))
		spell_prolong(spell, event->time_ns);
}

/* Now and then a stream's stall has too few facts to be called harmless. That is nothing new. */
bool spell_weigh(struct spell *spell, const struct stall *stall, uint64_t now_ns)
{
	struct np_conn_id id = stall->connection.id;
	struct np_conn_id *stream = &spell->streams[(id.send ^ id.recv) % SPELL_STREAMS];

	if (stall->basis == BASIS_STREAM)
		*stream = id;
	else if (stream->send != id.send || !stall->one_way || stall->impact == IMPACT_BLOCKING)
		spell_prolong(spell, now_ns);
	return stall->basis == BASIS_STREAM;
}
