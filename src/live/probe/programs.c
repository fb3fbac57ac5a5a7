#include "live/probe/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "live/probe/targets.h"
#include "util/text.h"
#include "util/util.h"

#define KERNEL_ENOTSUPP 524 /* leaks from the kernel, and has no text in the C library */

/* What a trace goes on without, if one of these can't be had. Any other is essential. */
static const char *const optional[PROGRAM_COUNT] = {
	[PROGRAM_EXEC] = "the first stacks of a new interpreter",
	[PROGRAM_DEPARTURE6] = "outgoing IPv6 segments",
	[PROGRAM_READ] = "the receiver's process",
	[PROGRAM_WAKEUP] = "corks that end on a timer",
	[PROGRAM_OPTION] = "uses of TCP_QUICKACK",
	[PROGRAM_SYSCALL] = "uses of TCP_QUICKACK",
	[PROGRAM_PREPARE] = "observed, not inferred, ACK-mode changes on sending",
	[PROGRAM_ACCEPT] = "observed, not inferred, ACK-mode changes on receiving",
	[PROGRAM_SENDMSG] = "the first steps on connections that were already open",
};

/* Where there are sentinels, these are attached only in spells. */
#define DETAILED                                                                                   \
	(1 << PROGRAM_DEPARTURE | 1 << PROGRAM_READ | 1 << PROGRAM_XMIT | 1 << PROGRAM_WAKEUP |    \
	 1 << PROGRAM_WRITE | 1 << PROGRAM_WRITE_IN)

static bool is_needed(const struct object *object, enum program which)
{
	const struct np_features *has = &object->settings.has;

	switch (which) {
	case PROGRAM_FORK:
		return object->settings.kinds & NP_BY_PID;
	case PROGRAM_EXEC:
		return has->stack;
	case PROGRAM_PROBE_TIMER:
		return has->sentinels;
	case PROGRAM_OPTION_READ:
		return has->trial;
	case PROGRAM_OPTION:
	case PROGRAM_RETRANSMIT:
		return has->counts;
	case PROGRAM_DEPARTURE:
	case PROGRAM_DEPARTURE6:
		return has->explain || !object->programs[PROGRAM_XMIT];
	case PROGRAM_PREPARE:
	case PROGRAM_ACCEPT:
	case PROGRAM_SENDMSG:
		return has->explain;
	default:
		return which != PROGRAM_SYSCALL;
	}
}

static struct bpf_program *program_if_selected(const struct object *object, enum program which)
{
	struct bpf_program *program = object->programs[which];

	return program && bpf_program__autoload(program) ? program : NULL;
}

static const char *program_hook(const struct bpf_program *program)
{
	return strchr(bpf_program__section_name(program), '/') + 1;
}

static void note_missing(struct object *object, enum program which)
{
	if (optional[which] && !strstr(object->missing, optional[which]))
		text_append(object->missing, sizeof(object->missing), "%s%s (no probe on %s)",
			    *object->missing ? "; " : "", optional[which],
			    program_hook(object->programs[which]));
}

void programs_select(struct object *object, uint32_t dropped)
{
	for (enum program i = 0; i < PROGRAM_COUNT; i++) {
		bool stands_in = i == PROGRAM_SYSCALL && (dropped & 1 << PROGRAM_OPTION);

		if (object->programs[i])
			bpf_program__set_autoload(
				object->programs[i],
				stands_in || (is_needed(object, i) && !(dropped & 1 << i)));
		if ((dropped & 1 << i) && i != PROGRAM_OPTION)
			note_missing(object, i);
	}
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

/* One fentry program on an inlined function fails the whole load. Finds the optional ones. */
bool programs_drop_unloadable(struct object *object, uint32_t *dropped)
{
	struct btf *btf = object->backend == BACKEND_FENTRY && object->skeleton
				  ? btf__load_vmlinux_btf()
				  : NULL;

	for (enum program i = 0; btf && i < PROGRAM_COUNT; i++) {
		struct bpf_program *program = program_if_selected(object, i);

		if (program && optional[i] &&
		    bpf_program__expected_attach_type(program) != BPF_TRACE_RAW_TP &&
		    !function_takes_trampoline(btf, program_hook(program)))
			*dropped |= 1U << i;
	}
	btf__free(btf);
	return *dropped;
}

static bool program_attach(struct object *object, enum program which)
{
	object->links[which] = bpf_program__attach(object->programs[which]);
	return object->links[which];
}

/* Kprobes that the kernel skipped before any program ran. Linux 6.7 reports them on the link. */
static uint64_t link_missed(const struct object *object, enum program which)
{
	struct {
		uint32_t type;
		uint32_t before[11];
		uint64_t missed;
	} info = {};
	uint32_t size = sizeof(info);

	if (object->backend != BACKEND_KPROBE || !object->links[which] ||
	    bpf_obj_get_info_by_fd(bpf_link__fd(object->links[which]), &info, &size))
		return 0;
	return info.type == BPF_LINK_TYPE_PERF_EVENT ? info.missed : 0;
}

static uint64_t *skips_of(struct skips *skips, enum program which)
{
	return which >= PROGRAM_WRITE ? &skips->writes : &skips->others;
}

static void program_detach(struct object *object, enum program which)
{
	*skips_of(&object->missed_by_links, which) += link_missed(object, which);
	bpf_link__destroy(object->links[which]);
	object->links[which] = NULL;
}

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

static bool after_attach(struct object *object, enum program which,
			 char problem[PROBE_PROBLEM_SIZE])
{
	if (which == PROGRAM_DESTROY)
		return calibrate(object, problem);
	/* Only now, so that no fork falls between the scan and the hook. */
	if (which == PROGRAM_FORK)
		return targets_mark(&object->config->scope, bpf_map__fd(object->maps.targets),
				    problem);
	return true;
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

/* A hook on every system call taxes the whole host, so it waits for a stall that it could explain.
 */
static bool is_late(const struct object *object, const struct bpf_program *program)
{
	return !strcmp(program_hook(program), "sys_enter") && !object->settings.has.explain &&
	       !object->settings.has.trial;
}

/* Those for spells are attached too, which shows that they can be. */
bool programs_attach(struct object *object, char problem[PROBE_PROBLEM_SIZE])
{
	for (enum program i = 0; i < PROGRAM_COUNT; i++) {
		struct bpf_program *program = program_if_selected(object, i);

		if (!program)
			continue;
		if (is_late(object, program)) {
			object->waiting |= 1U << i;
		} else if (program_attach(object, i)) {
			object->waiting |= object->settings.has.sentinels ? DETAILED & 1 << i : 0;
			if (!after_attach(object, i, problem))
				return false;
		} else if (optional[i]) {
			note_missing(object, i);
		} else {
			return attach_refused(object, program, errno, problem);
		}
	}
	return true;
}

void programs_attach_late(struct object *object)
{
	for (enum program i = 0; i < PROGRAM_COUNT; i++) {
		if (object->waiting & ~DETAILED & 1 << i) {
			program_attach(object, i);
			object->waiting &= ~(1U << i);
		}
	}
}

bool programs_switch_detail(struct object *object, bool on)
{
	for (size_t step = 0; step < PROGRAM_COUNT; step++) {
		size_t i = on ? step : PROGRAM_COUNT - 1 - step;

		if (!(object->waiting & DETAILED & 1 << i))
			continue;
		if (!on)
			program_detach(object, i);
		else if (!object->links[i] && !program_attach(object, i))
			return false;
	}
	return true;
}

void programs_detach(struct object *object)
{
	object->waiting = 0;
	for (size_t i = PROGRAM_COUNT; i--;)
		program_detach(object, i);
}

struct skips programs_missed(const struct object *object)
{
	struct skips skips = object->missed_by_links;

	for (enum program i = 0; i < PROGRAM_COUNT; i++) {
		struct bpf_program *program = program_if_selected(object, i);
		struct bpf_prog_info info = {};
		uint32_t size = sizeof(info);

		if (program && !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			*skips_of(&skips, i) += info.recursion_misses + link_missed(object, i);
	}
	return skips;
}
