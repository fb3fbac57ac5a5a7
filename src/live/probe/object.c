#include "live/probe/object.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "fentry.skel.h"
#include "kprobe.skel.h"
#include "tracepoint.skel.h"

#define SMALL_MAP 1024
#define SENTINEL_EXPIRIES 12288 /* they need no entry in the table, and so can be more */
#define OFFERS_BYTES (1 << 20)

#define BIND(program, name) object->programs[PROGRAM_##program] = skeleton->progs.np_##name
#define SIZE(map, entries) bpf_map__set_max_entries(skeleton->maps.map, entries)

/* What every skeleton has. A macro, since each is a type of its own. */
#define OPEN(backend)                                                                              \
	const struct np_config *settings = &object->settings;                                      \
	const struct np_features *has = &settings->has;                                            \
	uint32_t sockets = settings->max_sockets;                                                  \
	struct backend##_bpf *skeleton = backend##_bpf__open_opts(options);                        \
	if (!skeleton)                                                                             \
		return -errno;                                                                     \
	object->skeleton_holder = skeleton, object->skeleton = skeleton->skeleton;                 \
	skeleton->rodata_config->config = *settings;                                               \
	BIND(DESTROY, destroy), BIND(FORK, fork), BIND(EXEC, exec), BIND(STATE, state);            \
	BIND(TIMER, timer), BIND(PROBE_TIMER, probe_timer), BIND(DEPARTURE, departure);            \
	BIND(ARRIVAL, arrival), BIND(ARRIVAL2, arrival2), BIND(READ, read);                        \
	BIND(OPTION, option), BIND(WRITE, write);                                                  \
	object->flush = skeleton->progs.np_flush, object->is_open = skeleton->progs.np_is_open;    \
	object->indexes = skeleton->progs.np_indexes, object->slots = skeleton->maps.bss;          \
	object->events = skeleton->maps.events, object->counters = skeleton->maps.counters;        \
	object->sockets = skeleton->maps.sockets, object->targets = skeleton->maps.targets;        \
	object->offers = skeleton->maps.offers, object->offered = skeleton->maps.offered;          \
	object->runtimes = skeleton->maps.runtimes;                                                \
	object->cgroups_named = skeleton->maps.cgroups_named;                                      \
	object->shared = &skeleton->data->shared;                                                  \
	SIZE(events, object->config->buffer_bytes);                                                \
	SIZE(sockets, sockets), SIZE(states, sockets), SIZE(free_indexes, sockets);                \
	SIZE(expiries, MAX(sockets, has->sentinels ? SENTINEL_EXPIRIES : SMALL_MAP));              \
	SIZE(claims, settings->kinds ? sockets : 1);                                               \
	SIZE(targets, settings->kinds &NP_BY_PID ? NP_PID_LIMIT / NP_PID_PAGE : 1);                \
	SIZE(unclaimed, settings->kinds &NP_BY_PID ? SMALL_MAP : 1);                               \
	SIZE(notes, has->counts ? 8 * SMALL_MAP : 1);                                              \
	SIZE(presences, has->counts ? 1 << NP_PRESENCE_BITS : 1);                                  \
	SIZE(notebooks, has->stack ? NP_NOTEBOOKS : 1), SIZE(samples, has->stack ? SMALL_MAP : 1); \
	SIZE(runtimes, has->stack ? 8 * SMALL_MAP : 1);                                            \
	SIZE(meters, has->trial ? sockets : 1), SIZE(offered, has->trial ? sockets : 1);           \
	SIZE(offers, has->trial ? OFFERS_BYTES : getpagesize())

static int fentry_open(struct object *object, const struct bpf_object_open_opts *options)
{
	OPEN(fentry);
	BIND(XMIT, xmit), BIND(WAKEUP, wakeup), BIND(SYSCALL, syscall);
	BIND(PREPARE, prepare), BIND(ACCEPT, accept), BIND(SENDMSG, sendmsg);
	BIND(DEPARTURE6, departure6);
	return 0;
}

static int kprobe_open(struct object *object, const struct bpf_object_open_opts *options)
{
	OPEN(kprobe);
	BIND(WRITE_IN, write_in);
	BIND(PREPARE, prepare), BIND(ACCEPT, accept), BIND(SENDMSG, sendmsg);
	return 0;
}

static int tracepoint_open(struct object *object, const struct bpf_object_open_opts *options)
{
	OPEN(tracepoint);
	return 0;
}

int object_open(struct object *object)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = object->config->btf_path);

	if (object->backend == BACKEND_FENTRY)
		return fentry_open(object, &options);
	if (object->backend == BACKEND_KPROBE)
		return kprobe_open(object, &options);
	return tracepoint_open(object, &options);
}

void object_close(struct object *object)
{
	if (object->skeleton)
		bpf_object__destroy_skeleton(object->skeleton);
	free(object->skeleton_holder);
	object->skeleton_holder = object->skeleton = NULL;
}

int object_run(const struct bpf_program *program, uint64_t first, uint64_t second)
{
	uint64_t args[] = { first, second };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = args, .ctx_size_in = sizeof(args));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &run) ?: (int)run.retval;
}
