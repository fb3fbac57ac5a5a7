#include "live/correlate/sums.h"

#include "record/names.h"

#define MOST_CHARGES 32768
#define MOST_IN_REQUEST 4096

struct charge {
	uint64_t start_ns, held_us;
	struct endpoint service;
	uint32_t tid;
	uint8_t cause;
	bool by_call;
	bool is_harmless;
};

/* The latest, in a ring. */
struct charges {
	size_t count;
	struct charge each[MOST_CHARGES];
};

void charges_add(struct charges **charges, const struct np_hold_event *event, enum cause cause,
		 enum impact impact)
{
	if (!*charges)
		*charges = xalloc(sizeof(**charges));
	(*charges)->each[(*charges)->count++ % MOST_CHARGES] = (struct charge){
		event->hold.start_ns,
		(event->head.time_ns - event->hold.start_ns) / 1000,
		connection_of(&event->tuple, event->head.id).remote,
		event->hold.writer.tid,
		cause,
		event->tuple.by_call,
		impact == IMPACT_HARMLESS,
	};
}

static bool share_finding(const struct charge *a, const struct charge *b)
{
	return !memcmp(&a->service, &b->service, sizeof(a->service)) &&
	       cause_table[a->cause].group == cause_table[b->cause].group;
}

/* Takes the earliest of `found`, which is the last, and those like it. Returns the rest's count. */
static size_t request_send(const struct emitter *emitter, const struct np_exchange_event *event,
			   const struct charge **found, size_t count)
{
	const struct charge *first = found[count - 1];
	uint64_t came_ns = event->head.time_ns - event->took_ns;
	struct delays delays = {};
	struct request request = { .service = first->service,
				   .cause = first->cause,
				   .delays = &delays };
	size_t left = 0;

	for (size_t i = count; i--;) {
		if (!share_finding(found[i], first))
			continue;
		request.stalls++;
		request.delayed_us += found[i]->held_us;
		if (delays.count < REQUEST_STALLS)
			delays.each[delays.count++] =
				(struct delay){ (found[i]->start_ns - came_ns) / 1000,
						found[i]->held_us };
	}
	emit_request(emitter, event, &request, first->by_call);
	for (size_t i = 0; i < count; i++)
		if (!share_finding(found[i], first))
			found[left++] = found[i];
	return left;
}

void charges_settle(const struct charges *charges, const struct emitter *emitter,
		    const struct np_exchange_event *event)
{
	const struct charge *found[MOST_IN_REQUEST];
	uint32_t wanted = MIN(event->head.seq, MOST_IN_REQUEST);
	size_t count = 0;

	for (size_t age = 1;
	     charges && event->writer.tid && wanted && age <= MIN(charges->count, MOST_CHARGES);
	     age++) {
		const struct charge *charge = &charges->each[(charges->count - age) % MOST_CHARGES];

		if (charge->tid != event->writer.tid || charge->start_ns > event->head.time_ns)
			continue;
		/* One that began before the request came was not made for it. */
		if (charge->start_ns < event->head.time_ns - event->took_ns)
			break;
		wanted--;
		if (!charge->is_harmless)
			found[count++] = charge;
	}
	while (count)
		count = request_send(emitter, event, found, count);
}
