#include "live/probe/object.h"
#include "os/procfs.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define KPROBE_SOURCE "/sys/bus/event_source/devices/kprobe/type"

/* The quick refusals, which spare `auto` the cost of a whole load. */
static bool backend_is_possible(enum backend backend, char problem[PROBE_PROBLEM_SIZE])
{
	if (backend == BACKEND_KPROBE)
		return !access(KPROBE_SOURCE, R_OK) ||
		       problem_set(problem, "this kernel has no kprobes");
	if (access(KERNEL_BTF, R_OK))
		return problem_set(problem, "it needs BTF built into the kernel");
	if (backend == BACKEND_FENTRY &&
	    libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_TRACING, NULL) != 1)
		return problem_set(problem, "this kernel refuses fentry programs");
	return true;
}

static bool memlock_is_limited(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

static int table_fill(const struct object *object)
{
	int error = 0;

	for (uint32_t at = 0; at < object->settings.max_sockets && !error; at += NP_INDEXES_PER_RUN)
		error = object_run(object->indexes, at, 0);
	return error;
}

/* Some versions of libbpf keep for good the zeros that it filled the hooks' slots from. */
static void zeros_free(const struct object *object)
{
	size_t size;
	const void *zeros = bpf_map__initial_value(object->maps.bss, &size);

	if (zeros)
		madvise((void *)zeros, size, MADV_REMOVE);
}

static int load(struct object *object)
{
	int error = object_open(object);

	if (error)
		return error;
	programs_select(object);
	error = bpf_object__load_skeleton(object->skeleton);
	if (error)
		return error;
	zeros_free(object);
	return table_fill(object);
}

bool object_load(struct object *object, char problem[PROBE_PROBLEM_SIZE])
{
	int error;

	if (!backend_is_possible(object->backend, problem))
		return false;
	error = load(object);
	if (!error)
		return true;
	if (object->backend == BACKEND_TRACEPOINT && !kernel_has_name("btf_trace_sock_send_length"))
		return problem_set(problem,
				   "it needs the sock_send_length tracepoint of Linux 6.3");
	if (error == -ENOMEM || (error == -E2BIG && object->config->max_sockets))
		return problem_set(problem,
				   "no room for its maps; lower --max-sockets or --buffer");
	if (error == -EPERM && memlock_is_limited())
		return problem_set(problem, "the kernel would not permit it; before Linux 5.11, "
					    "raise 'ulimit -l' to 65536");
	/* These are the verifier's answers. A refusal by policy is EPERM. */
	if (error == -EACCES || error == -EINVAL || error == -E2BIG)
		return problem_set(
			problem,
			"the kernel's verifier refused it, which is a fault in nagleprobe; please "
			"report it with the log that NAGLEPROBE_DEBUG=1 prints");
	return problem_set(problem, "the kernel would not load it: %s", strerror(-error));
}
