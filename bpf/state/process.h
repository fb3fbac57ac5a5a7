/* Who a process is, and whether the scope selects the current one. */
#pragma once

#include "kernel/waiting.h"
#include "output.h"

#define MAX_HIERARCHIES 20
#define MAX_CGROUP_LEVELS 24

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct np_pid_page);
	__uint(max_entries, SIZED_BY_USER);
} targets SEC(".maps");

/* The cgroups that user space has been told about: hierarchy << 32 | id. */
MAP(cgroups_named, LRU_HASH, __u64, __u8, 512);

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline struct upid *pid_at_level(struct pid *pid, __u32 level)
{
	return (void *)&pid->numbers + (__u64)level * bpf_core_type_size(struct upid);
}

/* Its number in the tracer's PID namespace, or 0 if it has none there. */
static __noinline __u32 pid_number(struct pid *pid)
{
	struct upid *upid = pid_at_level(pid, shared.calibration.pid_level);

	if (BPF_CORE_READ(pid, level) < shared.calibration.pid_level ||
	    (__u64)BPF_CORE_READ(upid, ns) != shared.calibration.pid_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 task_number(struct task_struct *task)
{
	return pid_number(BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 current_pid(void)
{
	struct task_struct *task;

	if (!shared.calibration.pid_level)
		return bpf_get_current_pid_tgid() >> 32;
	task = current_task();
	return task_number(BPF_CORE_READ(task, group_leader));
}

static __always_inline __u32 current_tid(void)
{
	return shared.calibration.pid_level ? task_number(current_task())
					    : bpf_get_current_pid_tgid();
}

/* Of the process, not the thread. */
static __always_inline void current_comm(char comm[NP_COMM_LEN])
{
	struct task_struct *task = current_task(), *leader = BPF_CORE_READ(task, group_leader);

	bpf_core_read(comm, NP_COMM_LEN, &leader->comm);
}

static __always_inline __u8 *target_byte(__u32 pid)
{
	__u32 index = pid / NP_PID_PAGE;
	struct np_pid_page *page = bpf_map_lookup_elem(&targets, &index);

	return page ? &page->target[pid % NP_PID_PAGE] : NULL;
}

static __always_inline __u8 mark_of(__u32 pid)
{
	__u8 *target = target_byte(pid);

	return target ? *target & ~NP_MARK_SHARED : 0;
}

static __always_inline __u8 selected_by_mark(__u8 mark)
{
	if (mark <= 1)
		return mark * NP_BY_PID;
	return config.has.calls && mark <= NP_LAST_CALLER ? NP_BY_CALL : 0;
}

/* A target's children are targets. This also clears the mark of a reused PID. */
SEC("raw_tp/sched_process_fork")
int BPF_PROG(np_fork, struct task_struct *parent, struct task_struct *child)
{
	__u32 pid = task_number(child);
	__u8 *target = target_byte(pid);

	if (pid && target && (__u64)BPF_CORE_READ(child, group_leader) == (__u64)child)
		*target = mark_of(current_pid()) == 1;
	return 0;
}

VERIFIED_ONCE int comm_matches(__u64 address)
{
	struct task_struct *task = (void *)address;
	__u64 name[2] = {};

	bpf_core_read_str(name, sizeof(name), &task->comm);
	for (int i = 0; i < NP_COMMS && i < config.selects.comm_count; i++)
		if (np_pattern_matches(&config.selects.comms[i], name))
			return true;
	return false;
}

static __always_inline struct cgroup *cgroup_in_scope_hierarchy(struct css_set *set)
{
	struct list_head *node = BPF_CORE_READ(set, cgrp_links.next);

	if (!config.cgroup_hierarchy)
		return BPF_CORE_READ(set, dfl_cgrp);
	for (int i = 0; i < MAX_HIERARCHIES; i++) {
		struct cgrp_cset_link *link =
			(void *)node - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		if ((__u32)BPF_CORE_READ(cgroup, root, hierarchy_id) == config.cgroup_hierarchy)
			return cgroup;
		node = BPF_CORE_READ(node, next);
	}
	return NULL;
}

/* `by` passes through here, so that Linux 6.1's verifier can't take a bit of it for constant. */
VERIFIED_ONCE int current_add_name(int by)
{
	struct task_struct *task = current_task();
	struct cgroup *cgroup;

	if (config.selects.comm_count && !comm_matches((__u64)task) &&
	    !comm_matches((__u64)BPF_CORE_READ(task, group_leader)))
		return by;
	if (!config.cgroup_id)
		return by | NP_BY_NAME;
	cgroup = cgroup_in_scope_hierarchy(BPF_CORE_READ(task, cgroups));
	for (int i = 0; i < MAX_CGROUP_LEVELS && cgroup; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == config.cgroup_id)
			return by | NP_BY_NAME;
		cgroup = cgroup_parent(cgroup);
	}
	return by;
}

static __always_inline __u8 current_selected(void)
{
	__u8 kinds = config.kinds, by = 0;

	if (!kinds)
		return 0;
	if (kinds & NP_BY_PID)
		by = selected_by_mark(mark_of(current_pid()));
	return kinds & NP_BY_NAME ? current_add_name(by) : by;
}

/*
 * Returns the id of a cgroup, and sends its path the first time. By the time user space could look,
 * its processes and even the cgroup may be gone.
 */
VERIFIED_ONCE int cgroup_identify(__u32 hierarchy, __u64 address)
{
	struct cgroup *cgroup = (void *)address;
	struct np_cgroup_event *event;
	__u8 named = true;
	__u32 id;
	__u64 key;

	if (!cgroup || !BPF_CORE_READ(cgroup, level))
		return 0;
	id = BPF_CORE_READ(cgroup, kn, id);
	key = (__u64)hierarchy << 32 | id;
	if (bpf_map_lookup_elem(&cgroups_named, &key))
		return (int)id;
	event = event_open(sizeof(*event), NP_EVENT_CGROUP, (struct np_conn_id){}, id, 0);
	if (!event)
		return 0;
	event->hierarchy = hierarchy;
	event->depth = MIN(BPF_CORE_READ(cgroup, level), NP_CGROUP_DEPTH);
	/* Past the root, the reads fail. An early exit would cost two fifths of the start-up. */
	for (int i = 0; i < NP_CGROUP_DEPTH; i++) {
		bpf_probe_read_kernel_str(event->names[i], NP_CGROUP_NAME_LEN,
					  BPF_CORE_READ(cgroup, kn, name));
		cgroup = cgroup_parent(cgroup);
	}
	event_send(event);
	bpf_map_update_elem(&cgroups_named, &key, &named, BPF_ANY);
	return (int)id;
}

PROCEDURE task_describe(struct task_struct *task, struct np_process *process)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct css_set *set = BPF_CORE_READ(task, cgroups);

	process->cgroup[NP_CGROUP_V2] =
		cgroup_identify(NP_CGROUP_V2, (__u64)BPF_CORE_READ(set, dfl_cgrp));
	process->cgroup[NP_CGROUP_V1] = cgroup_identify(NP_CGROUP_V1, (__u64)cgroup_v1_of(set));
	bpf_core_read(process->comm, NP_COMM_LEN, &leader->comm);
	bpf_core_read(process->thread, NP_COMM_LEN, &task->comm);
	__builtin_memset(process->exe, 0, NP_COMM_LEN);
	bpf_probe_read_kernel_str(process->exe, NP_COMM_LEN,
				  BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
	return 0;
}

/* For a socket whose calls are not watched. With nobody asleep on it, gives only its cgroup. */
static __always_inline void sleeper_describe(__u64 address, struct np_process *process)
{
	struct task_struct *task = sleeper_of(address);

	if (!task) {
		process->cgroup[NP_CGROUP_V2] =
			cgroup_identify(NP_CGROUP_V2, (__u64)socket_cgroup(address));
		return;
	}
	process->pid = task_number(BPF_CORE_READ(task, group_leader));
	process->tid = task_number(task);
	task_describe(task, process);
}

/* For process context only, as is whatever else asks about the current process. */
static __always_inline void process_read(struct np_process *process)
{
	process->pid = current_pid();
	process->tid = current_tid();
	task_describe(current_task(), process);
}
