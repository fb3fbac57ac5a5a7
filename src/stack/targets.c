#include "stack/targets.h"

#include <assert.h>

#define MAX_PROCESSES 128

static void targets_evict(struct targets *targets)
{
	struct target *target = targets->table;

	assert(!target->hh.prev);
	HASH_DEL(targets->table, target);
	maps_clear(&target->maps);
	interpreter_clear(&target->interpreter);
	free(target->jit);
	free(target);
}

void targets_clear(struct targets *targets)
{
	while (targets->table)
		targets_evict(targets);
}

static struct target *targets_get(struct targets *targets, uint32_t pid)
{
	struct target *target;

	HASH_FIND(hh, targets->table, &pid, sizeof(pid), target);
	if (target) {
		HASH_DEL(targets->table, target);
	} else {
		if (HASH_COUNT(targets->table) >= MAX_PROCESSES)
			targets_evict(targets);
		target = xalloc(sizeof(*target));
		target->pid = pid;
	}
	HASH_ADD(hh, targets->table, pid, sizeof(pid), target);
	return target;
}

/* A process whose first thread has exited shows its memory only through the others. */
static void folders_open(struct target *target, uint32_t tid)
{
	const uint32_t ids[] = { target->pid, tid };

	target->proc = target->root = -1;
	for (size_t i = 0; i < ARRAY_SIZE(ids) && target->root < 0; i++) {
		int proc = open(FORMAT("/proc/%u", ids[i]), O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (proc < 0)
			continue;
		close_fd(&target->proc);
		target->proc = proc;
		target->root = openat(proc, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
}

void target_examine(struct targets *targets, struct target *target)
{
	const struct incarnation *incarnation = &target->maps.incarnation;

	if (!target->interpreter.status)
		interpreter_find(&target->interpreter, (pid_t)target->pid, &target->maps,
				 target->proc, target->root);
	if (target->interpreter.status == INTERPRETER_KNOWN && targets->found)
		targets->found(targets->context,
			       &(struct np_image){ incarnation->code, incarnation->stack },
			       &target->interpreter.script.runtime);
}

void target_read_maps(struct targets *targets, struct target *target)
{
	int error = maps_read(&target->maps, target->proc);

	if (!error)
		target_examine(targets, target);
	if ((error == -EACCES || error == -EPERM) && !targets->has_warned) {
		log_warning("no line of code for process %u: can't read its mappings; run as root "
			    "or add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
			    target->pid);
		targets->has_warned = true;
	}
}

struct target *target_open(struct targets *targets, uint32_t pid, uint32_t tid)
{
	struct target *target = targets_get(targets, pid);

	folders_open(target, tid);
	if (maps_are_stale(&target->maps, target->proc)) {
		maps_clear(&target->maps);
		free(target->jit);
		target->jit = NULL;
		target->next_miss_ns = 0;
		interpreter_clear(&target->interpreter);
		target_read_maps(targets, target);
	}
	return target;
}

bool targets_know_image(const struct targets *targets, uint32_t pid)
{
	struct target folders = { .pid = pid };
	struct incarnation now = {};
	bool is_known = false;

	folders_open(&folders, pid);
	incarnation_read(&now, folders.proc);
	target_close(&folders);
	for (const struct target *each = targets->table; each; each = each->hh.next)
		is_known |= each->interpreter.status && each->maps.incarnation.code == now.code &&
			    each->maps.incarnation.stack == now.stack;
	return is_known;
}

void target_close(struct target *target)
{
	close_fd(&target->root);
	close_fd(&target->proc);
}
