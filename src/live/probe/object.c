#include "live/probe/object.h"

#include <bpf/bpf.h>

#ifdef __clang_analyzer__ /* It takes no function of a system header to free anything. */
#define bpf_object__destroy_skeleton(skeleton) free(skeleton)
#endif
#include "fentry.skel.h"
#include "kprobe.skel.h"
#include "tracepoint.skel.h"

#define SMALL_MAP 1024
#define SENTINEL_EXPIRIES 12288 /* they need no entry in the table, and so can be more */
#define OFFERS_BYTES (1 << 20)

#define SIZE(map, entries) bpf_map__set_max_entries(object->maps.map, entries)
#define BIND_MAP(name) object->maps.name = skeleton->maps.name;

/* What every skeleton has. A macro, since each is a type of its own. */
#define OPEN(backend)                                                                              \
	struct backend##_bpf *skeleton = backend##_bpf__open_opts(&options);                       \
	if (!skeleton)                                                                             \
		return -errno;                                                                     \
	skeleton->rodata_config->config = object->settings;                                        \
	object->skeleton_holder = skeleton, object->skeleton = skeleton->skeleton;                 \
	object->shared = &skeleton->data->shared, object->indexes = skeleton->progs.np_indexes;    \
	object->flush = skeleton->progs.np_flush, object->is_open = skeleton->progs.np_is_open;    \
	object->settle = skeleton->progs.np_settle;                                                \
	SHARED_MAPS(BIND_MAP)

/* A map that no feature of this run uses keeps its one entry. */
static void maps_size(const struct object *object)
{
	const struct np_features *has = &object->settings.has;
	uint32_t sockets = object->settings.max_sockets;

	SIZE(events, object->config->buffer_bytes);
	SIZE(sockets, sockets), SIZE(states, sockets), SIZE(free_indexes, sockets);
	SIZE(expiries, MAX(sockets, has->sentinels ? SENTINEL_EXPIRIES : SMALL_MAP));
	SIZE(readers, MAX(sockets, SMALL_MAP));
	if (object->settings.kinds)
		SIZE(claims, sockets);
	if (object->settings.kinds & NP_BY_PID)
		SIZE(targets, NP_PID_LIMIT / NP_PID_PAGE), SIZE(unclaimed, SMALL_MAP);
	if (has->sentinels)
		SIZE(known_streams, SMALL_MAP);
	if (has->options || has->connects)
		SIZE(notes, 8 * SMALL_MAP);
	if (has->counts)
		SIZE(presences, 1 << NP_PRESENCE_BITS);
	if (has->waits)
		SIZE(waits, NP_WAITS), SIZE(listeners, SMALL_MAP), SIZE(unclaimed_waits, SMALL_MAP);
	if (has->requests)
		SIZE(servings, NP_THREADS);
	if (has->stack)
		SIZE(notebooks, NP_NOTEBOOKS), SIZE(samples, SMALL_MAP),
			SIZE(runtimes, 8 * SMALL_MAP);
	if (has->trial)
		SIZE(meters, sockets), SIZE(offered, sockets);
	SIZE(offers, has->trial ? OFFERS_BYTES : getpagesize());
}

int object_open(struct object *object)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = object->config->btf_path);

	if (object->backend == BACKEND_FENTRY) {
		OPEN(fentry);
	} else if (object->backend == BACKEND_KPROBE) {
		OPEN(kprobe);
	} else {
		OPEN(tracepoint);
	}
	maps_size(object);
	return 0;
}

void object_close(struct object *object)
{
	if (object->skeleton)
		bpf_object__destroy_skeleton(object->skeleton);
	free(object->skeleton_holder);
	object->skeleton_holder = object->skeleton = NULL;
	object->attachment_count = 0;
}

int object_run(const struct bpf_program *program, uint64_t first, uint64_t second)
{
	uint64_t args[] = { first, second };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = args, .ctx_size_in = sizeof(args));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &run) ?: (int)run.retval;
}
