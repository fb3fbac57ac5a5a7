#include "live/correlate/emit.h"

#include <uthash.h>

#define MOST_LINKS 65536

struct chain {
	struct np_hop_event hop;
	char over[NP_UNIX_PATH_LEN];
	bool is_shared;
	UT_hash_handle hh;
};

static struct chain *link_find(const struct chain *chain, uint32_t pid)
{
	struct chain *link;

	HASH_FIND(hh, chain, &pid, sizeof(pid), link);
	return link;
}

/* A server that forks for each connection has no end of callees, so the oldest make way. */
void chain_add(struct chain **chain, const struct np_hop_event *event)
{
	struct chain *link = link_find(*chain, event->callee_pid);
	const struct np_unix_hop_event *local = (const void *)event;

	if (!link && HASH_COUNT(*chain) == MOST_LINKS)
		link = *chain;
	if (link)
		HASH_DEL(*chain, link);
	else
		link = xalloc(sizeof(*link));
	*link = (struct chain){ *event, .is_shared = link->is_shared &&
						     link->hop.callee_pid == event->callee_pid };
	if (event->head.type == NP_EVENT_UNIX_HOP) {
		memcpy(link->over, local->path, MIN(local->length, sizeof(link->over)));
		*link->over = *link->over ? *link->over : '@';
	}
	HASH_ADD(hh, *chain, hop.callee_pid, sizeof(event->callee_pid), link);
}

void chain_share(struct chain *chain, uint32_t pid)
{
	struct chain *link = link_find(chain, pid);

	if (link)
		link->is_shared = true;
}

void chain_free(struct chain **chain)
{
	HASH_DRAIN(*chain, link, );
}

const struct via *chain_via(const struct chain *chain, const struct process *process,
			    struct via *via)
{
	const struct chain *link;

	*via = (struct via){ .count = 1, .hops[0].pid = process->pid };
	memcpy(via->hops->comm, process->comm, NAME_SIZE);
	while (via->count < VIA_HOPS && (link = link_find(chain, via->hops->pid))) {
		text_from_bytes(link->over, sizeof(link->over), via->hops->over,
				sizeof(via->hops->over));
		via->hops->other_clients = link->is_shared;
		memmove(via->hops + 1, via->hops, via->count++ * sizeof(*via->hops));
		*via->hops = (struct hop){ .pid = link->hop.caller_pid };
		text_from_bytes(link->hop.caller, NP_COMM_LEN - 1, via->hops->comm, NAME_SIZE);
	}
	return via;
}
