#include "live/spell.h"

#include "record/impact.h"

static void spell_prolong(struct spell *spell, uint64_t now_ns, uint64_t most_ns)
{
	spell->until_ns = MAX(spell->until_ns, now_ns + MIN(spell->linger_ns, most_ns));
}

/* A program's first stalls on a service get a short spell, which shows what else it does. */
static bool sender_is_new(struct spell *spell, const struct np_hold_event *event)
{
	uint64_t key[3] = { event->tuple.accepted ? event->tuple.local_port
						  : event->tuple.remote_port };
	uint64_t hash;

	memcpy(key + 1, event->hold.writer.comm, NP_COMM_LEN);
	hash = hash_words(key, sizeof(key));
	if (spell->senders[hash % SPELL_STREAMS] == hash + 1)
		return false;
	spell->senders[hash % SPELL_STREAMS] = hash + 1;
	return true;
}

void spell_hear(struct spell *spell, const struct np_header *event)
{
	const struct np_hold_event *hold = (const void *)event;
	bool is_hold = event->type == NP_EVENT_HOLD;

	if (is_hold && hold->is_plain && sender_is_new(spell, hold))
		spell_prolong(spell, event->time_ns, NS(FIRST_LOOK_US));
	if (event->type == NP_EVENT_HINT ||
	    (is_hold && (hold->hold.flags & NP_HOLD_UNSEEN) && !hold->is_plain))
		spell_prolong(spell, event->time_ns, UINT64_MAX);
}

/* Without a hook on the read, it is a prompt answer that shows who waited. */
static bool needs_no_spell(const struct stall *stall)
{
	return stall->is_plain && stall->impact == IMPACT_BLOCKING && stall->writer_asleep &&
	       impact_was_answered(stall);
}

/* Now and then a stream's stall has too few facts to be called harmless. That is nothing new. */
bool spell_weigh(struct spell *spell, const struct stall *stall, uint64_t now_ns)
{
	struct np_conn_id id = stall->connection.id;
	struct np_conn_id *stream = &spell->streams[(id.send ^ id.recv) % SPELL_STREAMS];

	if (stall->basis == BASIS_STREAM)
		*stream = id;
	else if (!needs_no_spell(stall) &&
		 (stream->send != id.send || !stall->one_way || stall->impact == IMPACT_BLOCKING))
		spell_prolong(spell, now_ns, UINT64_MAX);
	return stall->basis == BASIS_STREAM;
}
