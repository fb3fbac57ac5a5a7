
#include <assert.h>
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "live/probe/object.h"

#define KERNEL_ENOTSUPP 524 /* leaks from the kernel, and has no text in the C library */

/* Closing a marked socket shows the probes what they need to know; it needs no network. */
static bool calibrate(const struct object *object, char problem[PROBE_PROBLEM_SIZE])
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP), off = 0;
	uint32_t cookie = object->settings.cookie;

	if (fd < 0)
		return problem_set(problem, "can't open a TCP socket: %s", strerror(errno));
	if (!setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &off, sizeof(off)))
		setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &cookie, sizeof(cookie));
	close(fd);
	if (!object->shared->calibration.delack_function ||
	    !object->shared->calibration.pingpong_threshold)
		return problem_set(problem, "its probes did not see a trial socket%s",
				   object->config->btf_path ? "; is --btf for this very kernel?"
							    : "");
	return true;
}

/* Only once the hook is there, so that no fork falls between it and the scan. */
static bool targets_find(const struct object *object, char problem[PROBE_PROBLEM_SIZE])
{
	return targets_mark(&object->config->scope, bpf_map__fd(object->maps.targets), problem);
}

/* The order of attaching. Nothing is begun that can't yet be followed to its end. */
enum stage { CALIBRATES, MARKS, CLOSES, FOLLOWS, BEGINS, ENTERS, STAGES };

/* clang-format off */
enum purpose {
	ALWAYS, PIDS, CALLS, STACK, SENTINELS, DETAIL, WAITS, OPTIONS, STAND_IN, TRIAL, EXPLAIN,
	SEGMENTS
};

#define IN_SPELLS 1   /* where there are sentinels, it is attached only then */
#define SEES_STALLS 2 /* first, so a run that is skipped can hide one whole */

/* A row for each program that is attached. No back end has them all. */
static const struct hook {
	const char *name;
	enum stage stage;
	enum purpose purpose;
	unsigned int traits;
	const char *loss; /* what a trace goes on without, if need be; NULL if it is essential */
	bool (*then)(const struct object *object, char problem[PROBE_PROBLEM_SIZE]);
} hooks[] = {
	{ "np_destroy",     CALIBRATES, ALWAYS,    .then = calibrate },
	{ "np_fork",        MARKS,      PIDS,      .then = targets_find },
	{ "np_exec",        MARKS,      STACK,     .loss = "the first stacks of a new interpreter" },
	{ "np_state",       CLOSES,     ALWAYS,    .traits = 0 },
	{ "np_retransmit",  FOLLOWS,    WAITS,     .traits = 0 },
	{ "np_timer",       FOLLOWS,    ALWAYS,    .traits = 0 },
	{ "np_probe_timer", FOLLOWS,    SENTINELS, .traits = SEES_STALLS },
	{ "np_departure",   FOLLOWS,    SEGMENTS,  .traits = IN_SPELLS },
	{ "np_departure6",  FOLLOWS,    SEGMENTS,  .loss = "outgoing IPv6 segments" },
	{ "np_sentinel",    FOLLOWS,    SENTINELS, .traits = SEES_STALLS },
	{ "np_arrival",     FOLLOWS,    DETAIL,    .traits = 0 },
	{ "np_read",        FOLLOWS,    ALWAYS,    IN_SPELLS, .loss = "the receiver's process" },
	{ "np_unix_read",   FOLLOWS,    CALLS,     .loss = "calls over Unix sockets" },
	{ "np_xmit",        FOLLOWS,    ALWAYS,    .traits = IN_SPELLS },
	{ "np_wakeup",      FOLLOWS,    ALWAYS,    IN_SPELLS, .loss = "corks that end on a timer" },
	{ "np_option",      FOLLOWS,    OPTIONS,   .loss = "uses of TCP_QUICKACK" },
	{ "np_syscall",     FOLLOWS,    STAND_IN,  .loss = "uses of TCP_QUICKACK" },
	{ "np_option_read", FOLLOWS,    TRIAL,     .traits = 0 },
	{ "np_prepare",     FOLLOWS,    EXPLAIN,
	  .loss = "observed, not inferred, ACK-mode changes on sending" },
	{ "np_accept",      FOLLOWS,    EXPLAIN,
	  .loss = "observed, not inferred, ACK-mode changes on receiving" },
	{ "np_sendmsg",     FOLLOWS,    EXPLAIN,
	  .loss = "the first steps on connections that were already open" },
	{ "np_write",       BEGINS,     ALWAYS,    .traits = IN_SPELLS | SEES_STALLS },
	{ "np_write_in",    ENTERS,     ALWAYS,    .traits = IN_SPELLS | SEES_STALLS },
};
/* clang-format on */

static_assert(ARRAY_SIZE(hooks) <= MOST_HOOKS, "an object has room for them all");

#define EACH_ATTACHMENT(each, object)                                                              \
	for (__auto_type(each) = (object)->attachments;                                            \
	     (each) < (object)->attachments + (object)->attachment_count; (each)++)

static bool is_needed(const struct object *object, const struct hook *hook, bool lacks_option_hook)
{
	const struct np_features *has = &object->settings.has;
	const bool needs[] = {
		[ALWAYS] = true,
		[PIDS] = object->settings.kinds & NP_BY_PID,
		[CALLS] = has->calls && object->settings.kinds == NP_BY_PID,
		[STACK] = has->stack,
		[SENTINELS] = has->sentinels,
		[DETAIL] = !has->sentinels,
		[WAITS] = has->waits,
		[OPTIONS] = has->options,
		[STAND_IN] = lacks_option_hook,
		[TRIAL] = has->trial,
		[EXPLAIN] = has->explain,
		/* fentry sees a release as the Nagle test returns. */
		[SEGMENTS] = has->explain || object->backend != BACKEND_FENTRY,
	};

	return needs[hook->purpose];
}

static const char *program_hook(const struct bpf_program *program)
{
	return strchr(bpf_program__section_name(program), '/') + 1;
}

static void note_missing(struct object *object, const struct attachment *each)
{
	if (!strstr(object->missing, each->hook->loss))
		text_append(object->missing, sizeof(object->missing), "%s%s (no probe on %s)",
			    *object->missing ? "; " : "", each->hook->loss,
			    program_hook(each->program));
}

static bool function_takes_trampoline(const struct btf *btf, const char *function)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	int id = btf__find_by_name_kind(btf, function, BTF_KIND_FUNC);
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY,
		    .attach_btf_id = id);
	int fd = id > 0 ? bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", nothing,
					ARRAY_SIZE(nothing), &options)
			: -1;

	return fd >= 0 && !close(fd);
}

/* One fentry program that the kernel refuses fails the whole load, so the optional ones are tried
 * first. */
static void hook_select(struct object *object, const struct hook *hook, const struct btf *btf,
			bool *lacks_option_hook)
{
	struct attachment each = { .hook = hook };
	bool is_wanted = is_needed(object, hook, *lacks_option_hook);

	each.program = bpf_object__find_program_by_name(*object->skeleton->obj, hook->name);
	if (!each.program)
		return;
	if (is_wanted && btf && hook->loss &&
	    text_starts(bpf_program__section_name(each.program), "f") &&
	    !function_takes_trampoline(btf, program_hook(each.program))) {
		is_wanted = false;
		if (hook->purpose == OPTIONS)
			*lacks_option_hook = true;
		else
			note_missing(object, &each);
	}
	bpf_program__set_autoload(each.program, is_wanted);
	if (is_wanted)
		object->attachments[object->attachment_count++] = each;
}

void programs_select(struct object *object)
{
	struct btf *btf = object->backend == BACKEND_FENTRY ? btf__load_vmlinux_btf() : NULL;
	bool lacks_option_hook = false;

	for (enum stage stage = 0; stage < STAGES; stage++)
		for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
			if (hooks[i].stage == stage)
				hook_select(object, &hooks[i], btf, &lacks_option_hook);
	btf__free(btf);
}

static bool program_attach(struct attachment *each)
{
	if (!each->link)
		each->link = bpf_program__attach(each->program);
	return each->link;
}

/* Kprobes that the kernel skipped before any program ran. Linux 6.7 reports them on the link. */
static uint64_t link_missed(const struct object *object, const struct attachment *each)
{
	struct {
		uint32_t type;
		uint32_t before[11];
		uint64_t missed;
	} info = {};
	uint32_t size = sizeof(info);

	if (object->backend != BACKEND_KPROBE || !each->link ||
	    bpf_obj_get_info_by_fd(bpf_link__fd(each->link), &info, &size))
		return 0;
	return info.type == BPF_LINK_TYPE_PERF_EVENT ? info.missed : 0;
}

static uint64_t *skips_of(struct skips *skips, const struct attachment *each)
{
	return each->hook->traits & SEES_STALLS ? &skips->hiding : &skips->others;
}

static void program_detach(struct object *object, struct attachment *each)
{
	*skips_of(&object->missed_by_links, each) += link_missed(object, each);
	bpf_link__destroy(each->link);
	each->link = NULL;
}

static bool attach_refused(const struct object *object, const struct bpf_program *program,
			   int error, char problem[PROBE_PROBLEM_SIZE])
{
	bool by_perf_policy = object->backend == BACKEND_KPROBE && error == EACCES;

	return problem_set(problem, "can't attach to %s: %s%s", program_hook(program),
			   strerror(error == KERNEL_ENOTSUPP ? EOPNOTSUPP : error),
			   by_perf_policy
				   ? "; add CAP_SYS_ADMIN, or set kernel.perf_event_paranoid to 2"
				   : "");
}

/* A hook on every system call taxes the whole host, so live/options.h rations it. */
static bool is_late(const struct object *object, const struct bpf_program *program)
{
	return !strcmp(program_hook(program), "sys_enter") && !object->settings.has.explain &&
	       !object->settings.has.trial;
}

/* A trial that can't see the program's own setsockopt() would put back what the program had set. */
static bool is_needed_by_trial(const struct object *object, const struct hook *hook)
{
	return object->settings.has.trial &&
	       (hook->purpose == OPTIONS || hook->purpose == STAND_IN);
}

/* Those for spells are attached too, which shows that they can be. */
bool programs_attach(struct object *object, char problem[PROBE_PROBLEM_SIZE])
{
	EACH_ATTACHMENT(each, object) {
		if (is_late(object, each->program)) {
			each->is_on_demand = true;
		} else if (program_attach(each)) {
			each->is_on_demand =
				object->settings.has.sentinels && (each->hook->traits & IN_SPELLS);
			if (each->hook->then && !each->hook->then(object, problem))
				return false;
		} else if (each->hook->loss && !is_needed_by_trial(object, each->hook)) {
			note_missing(object, each);
		} else {
			return attach_refused(object, each->program, errno, problem);
		}
	}
	return true;
}

bool programs_switch(struct object *object, bool of_spells, bool on)
{
	for (size_t step = 0, count = object->attachment_count; step < count; step++) {
		struct attachment *each = &object->attachments[on ? step : count - 1 - step];

		if (!each->is_on_demand || of_spells != (each->hook->traits & IN_SPELLS))
			continue;
		if (!on)
			program_detach(object, each);
		else if (!program_attach(each))
			return false;
	}
	return true;
}

void programs_detach(struct object *object)
{
	for (size_t i = object->attachment_count; i--;) {
		object->attachments[i].is_on_demand = false;
		program_detach(object, &object->attachments[i]);
	}
}

struct skips programs_missed(const struct object *object)
{
	struct skips skips = object->missed_by_links;

	EACH_ATTACHMENT(each, object) {
		struct bpf_prog_info info = {};
		uint32_t size = sizeof(info);

		if (!bpf_obj_get_info_by_fd(bpf_program__fd(each->program), &info, &size))
			*skips_of(&skips, each) +=
				info.recursion_misses + link_missed(object, each);
	}
	return skips;
}
