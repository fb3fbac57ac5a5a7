#include "live/probe/probe.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "live/probe/object.h"
#include "os/privilege.h"
#include "os/procfs.h"

#define BATCH_EVENTS 2048
#define DEFAULT_SOCKETS 32768
#define SENTINEL_SOCKETS 2048 /* a stall that finds no room there is counted all the same */
#define BATCH_FULL (-EAGAIN)

struct probe {
	struct probe_config config;
	struct object object;
	struct ring_buffer *ring;
	probe_event_fn *handle;
	void *context;
	unsigned int batch_left;

	pthread_mutex_t links_lock;
	uint64_t attached_ns, detached_ns;
	uint64_t spells_ns; /* of those that are over */
	bool spell_failed;
	bool has_stalled;
};

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

static bool btf_is_usable(const char *path, char problem[PROBE_PROBLEM_SIZE])
{
	struct btf *btf;
	bool usable;

	if (!path && !access("/sys/kernel/btf/vmlinux", R_OK))
		return true;
	if (path && access(path, R_OK))
		return problem_set(problem, "can't read --btf '%s': %s", path, strerror(errno));
	btf = path ? btf__parse(path, NULL) : btf__load_vmlinux_btf();
	usable = btf && btf__find_by_name_kind(btf, "tcp_sock", BTF_KIND_STRUCT) > 0;
	btf__free(btf);
	if (usable)
		return true;
	if (path)
		return problem_set(problem,
				   "--btf '%s' holds no kernel BTF; give this kernel's vmlinux or "
				   "its raw BTF, uncompressed",
				   path);
	return problem_set(problem,
			   "this kernel has no BTF at /sys/kernel/btf/vmlinux; mount /sys, use a "
			   "kernel with CONFIG_DEBUG_INFO_BTF, or pass --btf FILE");
}

static bool kernel_is_ready(const struct probe_config *config, char problem[PROBE_PROBLEM_SIZE])
{
	int fd;

	if (!privilege_can_trace())
		return problem_set(
			problem,
			"tracing needs root, or CAP_BPF and CAP_PERFMON; run it with sudo. Without "
			"root, run the program and tcpdump under 'unshare -cn --keep-caps', and "
			"give the capture to 'nagleprobe report'; the manual has the recipe");
	if (!btf_is_usable(config->btf_path, problem))
		return false;
	fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);
	if (fd >= 0)
		return !close(fd);
	if (errno == EPERM || errno == EACCES)
		return problem_set(problem, "the kernel forbids BPF here; run it with sudo, "
					    "outside any user namespace or seccomp profile");
	return problem_set(problem,
			   "this kernel has no BPF ring buffer (%s); Linux 5.10 or later is needed",
			   strerror(errno));
}

static int on_event(void *context, void *data, size_t size UNUSED)
{
	struct probe *probe = context;

	probe->has_stalled |= ((const struct np_header *)data)->type == NP_EVENT_HOLD;
	probe->handle(probe->context, data);
	return --probe->batch_left ? 0 : BATCH_FULL;
}

static void backend_stop(struct probe *probe)
{
	programs_detach(&probe->object);
	ring_buffer__free(probe->ring);
	object_close(&probe->object);
	*probe = (struct probe){ .config = probe->config, .links_lock = PTHREAD_MUTEX_INITIALIZER };
}

static bool backend_attach(struct probe *probe, enum backend backend,
			   const struct np_config *settings, char problem[PROBE_PROBLEM_SIZE])
{
	probe->object = (struct object){ .config = &probe->config,
					 .settings = *settings,
					 .backend = backend };
	probe->object.settings.has = features_derive(&probe->config);
	if (!settings->max_sockets)
		probe->object.settings.max_sockets =
			probe_has_sentinels(probe) ? SENTINEL_SOCKETS : DEFAULT_SOCKETS;
	if (object_load(&probe->object, problem)) {
		probe->ring = ring_buffer__new(bpf_map__fd(probe->object.maps.events), on_event,
					       probe, NULL);
		if (!probe->ring) {
			problem_set(problem, "can't map its buffer: %s", strerror(errno));
		} else if (programs_attach(&probe->object, problem)) {
			if (!probe_has_sentinels(probe))
				probe->object.shared->spell.since_ns = clock_ns(CLOCK_MONOTONIC);
			return true;
		}
	}
	backend_stop(probe);
	return false;
}

/* Before Linux 5.13, an fentry program that has been detached can never be attached again. */
static bool spells_work(struct probe *probe)
{
	bool work;

	programs_switch(&probe->object, true, false);
	work = probe->object.backend != BACKEND_FENTRY ||
	       programs_switch(&probe->object, true, true);
	programs_switch(&probe->object, true, false);
	return work;
}

static bool backend_start(struct probe *probe, enum backend backend,
			  const struct np_config *settings, char problem[PROBE_PROBLEM_SIZE])
{
	if (!backend_attach(probe, backend, settings, problem))
		return false;
	if (probe_has_sentinels(probe) && !spells_work(probe)) {
		log_warning("this kernel can't attach an fentry probe twice, so all of them stay "
			    "attached; --backend kprobe would cost less while nothing stalls");
		backend_stop(probe);
		probe->config.detail = DETAIL_ALWAYS;
		return backend_start(probe, backend, settings, problem);
	}
	probe->attached_ns = clock_ns(CLOCK_MONOTONIC);
	probe_set_spell(probe, false);
	return true;
}

/*
 * A PID namespace's dying first process waits for its children while it holds up RCU-tasks, and a
 * child that removes a trampoline waits for RCU-tasks. No feature test shows the fix, made in 6.9.
 * A trial's helper is such a child.
 */
const char *backend_hazard(const struct probe_config *config, enum backend backend)
{
	struct utsname system;

	uname(&system);
	if (backend != BACKEND_FENTRY || strverscmp(system.release, "6.9") >= 0 ||
	    (getpid() == 1 && !config->trial) || !procfs_in_pid_namespace())
		return NULL;
	return "if this container ends during the trace, a kernel before 6.9 can hang; make "
	       "nagleprobe the container's first process, or share the host's PID namespace";
}

static bool backend_choose(struct probe *probe, const struct np_config *settings,
			   char problem[PROBE_PROBLEM_SIZE])
{
	enum backend wanted = probe->config.backend;
	char reason[PROBE_PROBLEM_SIZE];

	if (wanted != BACKEND_AUTO)
		return backend_start(probe, wanted, settings, reason) ||
		       problem_set(problem, "the %s back end can't run: %s%s",
				   backend_names[wanted], reason,
				   strstr(reason, "verifier") ? "" : ". Try --backend auto");
	problem_set(problem, "no back end can run.");
	for (enum backend backend = BACKEND_FENTRY; backend < BACKEND_COUNT; backend++) {
		const char *hazard = backend_hazard(&probe->config, backend);

		if (!hazard && backend_start(probe, backend, settings, reason))
			return true;
		text_append(problem, PROBE_PROBLEM_SIZE, " %s: %s.", backend_names[backend],
			    hazard ?: reason);
	}
	text_append(problem, PROBE_PROBLEM_SIZE, " Run 'nagleprobe doctor'");
	return false;
}

/* The coarse clock moves once a jiffy. */
uint32_t probe_tick_us(void)
{
	struct timespec resolution;

	clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
	return (resolution.tv_nsec + 500) / 1000;
}

struct probe *probe_open(const struct probe_config *config, char problem[PROBE_PROBLEM_SIZE])
{
	struct np_config settings = {
		.min_ns = config->min_us * 1000,
		.tick_us = probe_tick_us(),
		.host_netns = config->trial ? procfs_netns(1) : 0,
		.hz = 1000000 / probe_tick_us(),
		.max_sockets = config->max_sockets,
	};
	struct probe *probe;

	libbpf_set_print(getenv("NAGLEPROBE_DEBUG") ? print_libbpf : NULL);
	if (!scope_resolve(&config->scope, &settings, problem) || !kernel_is_ready(config, problem))
		return NULL;
	/* Unlike any real timeout, and unlike that of another instance that is starting. */
	if (getrandom(&settings.cookie, sizeof(settings.cookie), GRND_NONBLOCK) < 0)
		settings.cookie = clock_ns(CLOCK_MONOTONIC);
	settings.cookie = settings.cookie >> 2 | 1U << 30;
	probe = xalloc(sizeof(*probe));
	*probe = (struct probe){ .config = *config, .links_lock = PTHREAD_MUTEX_INITIALIZER };
	if (config->stack &&
	    !libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_task_pt_regs, NULL)) {
		log_warning("no line of code will be named: that needs Linux 5.15");
		probe->config.stack = false;
	}
	if (backend_choose(probe, &settings, problem))
		return probe;
	free(probe);
	return NULL;
}

void probe_close(struct probe *probe)
{
	if (probe)
		backend_stop(probe);
	free(probe);
}

enum backend probe_backend(const struct probe *probe)
{
	return probe->object.backend;
}

const struct object *probe_object(const struct probe *probe)
{
	return &probe->object;
}

const char *probe_missing(const struct probe *probe)
{
	return probe->object.missing;
}

int probe_events_fd(const struct probe *probe)
{
	return bpf_map__fd(probe->object.maps.events);
}

bool probe_drain(struct probe *probe, probe_event_fn *handle, void *context)
{
	probe->handle = handle;
	probe->context = context;
	probe->batch_left = BATCH_EVENTS;
	return ring_buffer__consume(probe->ring) == BATCH_FULL;
}

uint64_t probe_detach(struct probe *probe)
{
	uint64_t detached_ns;

	pthread_mutex_lock(&probe->links_lock);
	if (!probe->detached_ns)
		probe->detached_ns = clock_ns(CLOCK_MONOTONIC);
	detached_ns = probe->detached_ns;
	programs_detach(&probe->object);
	pthread_mutex_unlock(&probe->links_lock);
	return detached_ns;
}

/* Runs a program on each key of a map, from which it may remove that key. */
static void keys_run(struct probe *probe, const struct bpf_map *map,
		     const struct bpf_program *program, uint64_t ended_ns)
{
	uint32_t left = bpf_map__max_entries(map);
	uint64_t key, next;

	for (bool more = !bpf_map_get_next_key(bpf_map__fd(map), NULL, &next); more && left--;) {
		key = next;
		more = !bpf_map_get_next_key(bpf_map__fd(map), &key, &next);
		if (object_run(program, key, ended_ns)) {
			log_warning("what was still open is left out: %s", strerror(errno));
			return;
		}
		if (ended_ns)
			probe_drain(probe, probe->handle, probe->context);
	}
}

void probe_settle_waits(struct probe *probe)
{
	keys_run(probe, probe->object.maps.waits, probe->object.settle, 0);
}

void probe_finish(struct probe *probe, probe_event_fn *handle, void *context)
{
	uint64_t now = probe_detach(probe);

	while (probe_drain(probe, handle, context))
		;
	keys_run(probe, probe->object.maps.waits, probe->object.settle, now);
	keys_run(probe, probe->object.maps.sockets, probe->object.flush, now);
}

/*
 * The kernel does not say whose socket a skipped run was for. A skipped write or sentinel can hide
 * a stall whole. Any other can only change a verdict. A trace counts that once there has been a
 * stall, and the agent only in its metric.
 */
static void skips_count(struct probe *probe, struct probe_health *health)
{
	struct skips skips;

	pthread_mutex_lock(&probe->links_lock);
	skips = programs_missed(&probe->object);
	pthread_mutex_unlock(&probe->links_lock);
	health->all_skipped = skips.hiding + skips.others;
	health->skipped =
		probe->has_stalled && !probe->config.agent ? health->all_skipped : skips.hiding;
}

void probe_health(struct probe *probe, struct probe_health *health)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int cpus = libbpf_num_possible_cpus();
	struct np_counters *counters = xalloc(sizeof(*counters) * (cpus > 0 ? cpus : 0));
	uint32_t key = 0;

	*health = (struct probe_health){ .max_sockets = probe->object.settings.max_sockets,
					 .sockets = probe->object.shared->sockets,
					 .attached_ns = now - probe->attached_ns };
	skips_count(probe, health);
	health->detail_ns =
		probe_has_sentinels(probe)
			? probe->spells_ns + (now - (probe->object.shared->spell.since_ns ?: now))
			: health->attached_ns;
	if (cpus > 0)
		bpf_map_lookup_elem(bpf_map__fd(probe->object.maps.counters), &key, counters);
	for (int cpu = 0; cpu < cpus; cpu++) {
		health->holds += counters[cpu].holds;
		health->writes += counters[cpu].writes;
		health->timers += counters[cpu].timers;
		health->unsupported += counters[cpu].unsupported;
		health->unfollowed += counters[cpu].unfollowed;
		health->lost_buffer += counters[cpu].lost_buffer;
		health->lost_table += counters[cpu].lost_table;
		health->abandoned += counters[cpu].abandoned;
	}
	free(counters);
}

bool probe_has_sentinels(const struct probe *probe)
{
	return probe->object.settings.has.sentinels;
}

/* A spell begins once all its hooks are there, and ends before any goes. */
void probe_set_spell(struct probe *probe, bool wanted)
{
	volatile struct np_spell *spell = &probe->object.shared->spell;

	if (!probe_has_sentinels(probe) || probe->spell_failed)
		return;
	pthread_mutex_lock(&probe->links_lock);
	if (wanted && !spell->since_ns) {
		probe->spell_failed = !programs_switch(&probe->object, true, true);
		spell->since_ns = probe->spell_failed ? 0 : clock_ns(CLOCK_MONOTONIC);
	} else if (!wanted && spell->since_ns) {
		probe->spells_ns += clock_ns(CLOCK_MONOTONIC) - spell->since_ns;
		spell->since_ns = 0;
	}
	if (probe->spell_failed)
		log_warning("can't attach the detailed hooks (%s), so stalls will be missing and "
			    "durations upper bounds; restart with --detail always",
			    strerror(errno));
	spell->wants_hint = !wanted;
	if (!spell->since_ns)
		programs_switch(&probe->object, true, false);
	pthread_mutex_unlock(&probe->links_lock);
}

void probe_doze(struct probe *probe, bool dozes)
{
	probe->object.shared->is_dozing = dozes;
}

void probe_trust_stream(struct probe *probe, struct np_conn_id id)
{
	bpf_map_update_elem(bpf_map__fd(probe->object.maps.known_streams), &id,
			    &(uint64_t){ clock_ns(CLOCK_MONOTONIC) }, BPF_ANY);
}

void probe_watch_options(struct probe *probe, bool wanted)
{
	pthread_mutex_lock(&probe->links_lock);
	programs_switch(&probe->object, false, wanted);
	pthread_mutex_unlock(&probe->links_lock);
}

void probe_forget_cgroup(struct probe *probe, enum np_hierarchy hierarchy, uint32_t id)
{
	uint64_t key = (uint64_t)hierarchy << 32 | id;

	bpf_map_delete_elem(bpf_map__fd(probe->object.maps.cgroups_named), &key);
}

void probe_set_runtime(struct probe *probe, const struct np_image *image,
		       const struct np_runtime *runtime)
{
	bpf_map_update_elem(bpf_map__fd(probe->object.maps.runtimes), image, runtime, BPF_NOEXIST);
	probe->object.shared->runtimes_changed++;
}
