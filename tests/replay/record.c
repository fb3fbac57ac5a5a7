/* Linked around nagleprobe's probes: also writes their events to the file that $TAPE names. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tape.h"
#include "util/util.h"

__typeof__(probe_open) __real_probe_open;
__typeof__(probe_drain) __real_probe_drain;
__typeof__(probe_finish) __real_probe_finish;

static FILE *tape;
static probe_event_fn *next;

static void keep(const struct np_header *event)
{
	fwrite(event, tape_sizes[event->type], 1, tape);
}

static void event_keep(void *context, const struct np_header *event)
{
	keep(event);
	next(context, event);
}

struct probe *__wrap_probe_open(const struct probe_config *config, char problem[PROBE_PROBLEM_SIZE])
{
	struct probe *probe = __real_probe_open(config, problem);
	struct tape_start start = { .head = { clock_ns(CLOCK_MONOTONIC), .type = TAPE_START } };

	if (!probe)
		return NULL;
	start.epoch_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - start.head.time_ns);
	start.backend = probe_backend(probe);
	start.tick_us = probe_tick_us();
	start.sentinels = probe_has_sentinels(probe);
	memcpy(start.sizes, tape_sizes, sizeof(tape_sizes));
	tape = fopen(getenv("TAPE") ?: "", "we");
	if (!tape)
		err(1, "can't write $TAPE");
	keep(&start.head);
	return probe;
}

bool __wrap_probe_drain(struct probe *probe, probe_event_fn *handle, void *context)
{
	struct np_header end = { clock_ns(CLOCK_MONOTONIC), .type = TAPE_BATCH_END };

	next = handle;
	if (__real_probe_drain(probe, event_keep, context))
		return true;
	keep(&end);
	return false;
}

void __wrap_probe_finish(struct probe *probe, probe_event_fn *handle, void *context)
{
	struct tape_end end = { .head = { probe_detach(probe), .type = TAPE_END } };

	next = handle;
	__real_probe_finish(probe, event_keep, context);
	probe_health(probe, &end.health);
	keep(&end.head);
	if (fclose(tape))
		err(1, "can't write $TAPE");
}
