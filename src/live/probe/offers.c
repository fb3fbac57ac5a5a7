#include "live/probe/offers.h"

#include <bpf/bpf.h>

#include "live/probe/object.h"

#define BATCH 256

struct offers {
	const struct object *object;
	struct ring_buffer *ring;
	int list;
	offer_fn *handle;
	void *context;
};

static int on_offer(void *context, void *offer, size_t size UNUSED)
{
	const struct offers *offers = context;

	offers->handle(offers->context, offer);
	return 0;
}

struct offers *offers_open(struct probe *probe, offer_fn *handle, void *context)
{
	const struct object *object = probe_object(probe);
	struct offers *offers = xalloc(sizeof(*offers));

	*offers =
		(struct offers){ object, NULL, bpf_map__fd(object->maps.offered), handle, context };
	offers->ring = ring_buffer__new(offers_fd(offers), on_offer, offers, NULL);
	if (offers->ring)
		return offers;
	log_error("can't map the buffer of a trial: %s", strerror(errno));
	free(offers);
	return NULL;
}

void offers_close(struct offers *offers)
{
	ring_buffer__free(offers->ring);
	free(offers);
}

void offers_switch(struct offers *offers, bool on)
{
	offers->object->shared->is_offering = on;
}

int offers_fd(const struct offers *offers)
{
	return bpf_map__fd(offers->object->maps.offers);
}

void offers_take(struct offers *offers)
{
	ring_buffer__consume(offers->ring);
}

int offers_mark(const struct offers *offers)
{
	return (int)offers->object->settings.cookie;
}

enum offer_state offer_state(const struct offers *offers, const struct np_offer *offer)
{
	struct np_offer now;

	if (bpf_map_lookup_elem(offers->list, &offer->address, &now) || now.inode != offer->inode)
		return OFFER_OVER;
	return now.was_read ? OFFER_IN_DOUBT : now.taken_over ? OFFER_OVER : OFFER_STANDS;
}

bool offer_is_open(const struct offers *offers, const struct np_offer *offer)
{
	return object_run(offers->object->is_open, offer->address, offer->inode) != 0;
}

void offer_withdraw(struct offers *offers, const struct np_offer *offer)
{
	bpf_map_delete_elem(offers->list, &offer->address);
}

/* In batches, which go by bucket: a walk by key starts over whenever a socket closes under it. */
void offers_each(struct offers *offers, offer_fn *visit, void *context)
{
	struct np_offer values[BATCH];
	uint64_t keys[BATCH];
	uint32_t bucket = 0;

	for (int error = 0; !error;) {
		uint32_t count = BATCH;

		error = bpf_map_lookup_batch(offers->list, &bucket, &bucket, keys, values, &count,
					     NULL);
		for (uint32_t i = 0; (!error || error == -ENOENT) && i < count; i++)
			visit(context, &values[i]);
	}
}
