#include "recording/sorter.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "recording/spool.h"
#include "util/util.h"

/* One sorted batch, read through its share of the memory. */
struct run {
	uint64_t offset, end; /* what is still in the spool */
	char *buffer;
	size_t at, used;
};

struct sorter {
	size_t item_size;
	int (*compare)(const void *, const void *);
	char *memory;
	size_t size, used;
	struct spool *spool;
	bool merging, failed;
	size_t share;
	size_t run_count;
	struct run *runs; /* a heap, by each run's next item */
};

struct sorter *sorter_new(size_t item_size, size_t batch,
			  int (*compare)(const void *, const void *))
{
	struct sorter *sorter = xalloc(sizeof(*sorter));

	sorter->item_size = item_size;
	sorter->compare = compare;
	sorter->size = batch * item_size;
	sorter->memory = xalloc(sorter->size);
	return sorter;
}

void sorter_free(struct sorter *sorter)
{
	if (sorter->spool)
		spool_free(sorter->spool);
	free(sorter->runs);
	free(sorter->memory);
	free(sorter);
}

bool sorter_failed(const struct sorter *sorter)
{
	return sorter->failed;
}

static void sort_batch(struct sorter *sorter)
{
	qsort(sorter->memory, sorter->used / sorter->item_size, sorter->item_size, sorter->compare);
}

static void spill_batch(struct sorter *sorter)
{
	if (!sorter->spool)
		sorter->spool = spool_new();
	sort_batch(sorter);
	if (!sorter->failed && !spool_append(sorter->spool, sorter->memory, sorter->used))
		sorter->failed = true;
	sorter->used = 0;
}

void sorter_add(struct sorter *sorter, const void *item)
{
	if (sorter->used == sorter->size)
		spill_batch(sorter);
	memcpy(sorter->memory + sorter->used, item, sorter->item_size);
	sorter->used += sorter->item_size;
}

static void refill(struct sorter *sorter, struct run *run)
{
	run->at = 0;
	run->used = run->end - run->offset < sorter->share ? run->end - run->offset : sorter->share;
	if (run->used && !sorter->failed &&
	    !spool_read(sorter->spool, run->offset, run->buffer, run->used))
		sorter->failed = true;
	run->offset += run->used;
}

static bool precedes(const struct sorter *sorter, size_t a, size_t b)
{
	const struct run *runs = sorter->runs;

	return a < sorter->run_count &&
	       sorter->compare(runs[a].buffer + runs[a].at, runs[b].buffer + runs[b].at) < 0;
}

static void sift_down(struct sorter *sorter, size_t parent)
{
	for (;;) {
		size_t least = parent;
		struct run run;

		for (size_t child = 2 * parent + 1; child <= 2 * parent + 2; child++)
			if (precedes(sorter, child, least))
				least = child;
		if (least == parent)
			return;
		run = sorter->runs[parent];
		sorter->runs[parent] = sorter->runs[least];
		sorter->runs[least] = run;
		parent = least;
	}
}

static void open_spilled_runs(struct sorter *sorter)
{
	uint64_t total = spool_size(sorter->spool);
	size_t count = (total + sorter->size - 1) / sorter->size;
	size_t items = sorter->size / sorter->item_size / count;

	if (!items) { /* more batches than a batch has items */
		items = 1;
		free(sorter->memory);
		sorter->memory = xalloc(count * sorter->item_size);
	}
	sorter->share = items * sorter->item_size;
	sorter->run_count = count;
	sorter->runs = xalloc(count * sizeof(struct run));
	for (size_t i = count; i--;) {
		struct run *run = &sorter->runs[i];

		run->offset = (uint64_t)i * sorter->size;
		run->end = i + 1 < count ? run->offset + sorter->size : total;
		run->buffer = sorter->memory + i * sorter->share;
		refill(sorter, run);
		sift_down(sorter, i);
	}
}

static void begin_merge(struct sorter *sorter)
{
	sorter->merging = true;
	if (sorter->spool) {
		spill_batch(sorter);
		if (!sorter->failed)
			open_spilled_runs(sorter);
	} else if (sorter->used) {
		sort_batch(sorter);
		sorter->run_count = 1;
		sorter->runs = xalloc(sizeof(struct run));
		*sorter->runs = (struct run){ .buffer = sorter->memory, .used = sorter->used };
	}
}

bool sorter_next(struct sorter *sorter, void *item)
{
	struct run *first;

	if (!sorter->merging)
		begin_merge(sorter);
	if (sorter->failed || !sorter->run_count)
		return false;
	first = sorter->runs;
	memcpy(item, first->buffer + first->at, sorter->item_size);
	first->at += sorter->item_size;
	if (first->at == first->used)
		refill(sorter, first);
	if (!first->used)
		*first = sorter->runs[--sorter->run_count];
	sift_down(sorter, 0);
	return true;
}
