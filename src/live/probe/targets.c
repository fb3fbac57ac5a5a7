#include "live/probe/object.h"

#include <sys/mman.h>

#include "os/procfs.h"

struct pass {
	volatile uint8_t *marks;
	bool has_marked;
};

static void mark_if_child(pid_t pid, void *context)
{
	struct pass *pass = context;
	struct procfs_status status;

	if (pid < NP_PID_LIMIT && !pass->marks[pid] && procfs_status(pid, &status) &&
	    status.parent && pass->marks[status.parent % NP_PID_LIMIT])
		pass->marks[pid] = pass->has_marked = true;
}

bool targets_mark(const struct scope *scope, int map_fd, char problem[PROBE_PROBLEM_SIZE])
{
	uint8_t *marks = mmap(NULL, NP_PID_LIMIT, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);

	if (marks == MAP_FAILED)
		return problem_set(problem, "can't map its table of processes: %s",
				   strerror(errno));
	for (size_t i = 0; i < scope->pid_count; i++)
		marks[scope->pids[i] % NP_PID_LIMIT] = true;
	/* A child can have a lower PID than its parent, or be born during a pass. */
	for (struct pass pass = { marks, true }; pass.has_marked;) {
		pass.has_marked = false;
		procfs_each_process(mark_if_child, &pass);
	}
	munmap(marks, NP_PID_LIMIT);
	return true;
}
