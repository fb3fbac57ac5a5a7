/* What a socket's program is doing. Those that take an address are for the rare paths. */
#pragma once

#include "kernel/compat.h"

#define O_NONBLOCK 04000
#define TASK_ASLEEP 3		 /* interruptibly or not */
#define KERNEL_STACK_BYTES 65536 /* at most */

static __always_inline __u64 queue_of(__u64 address)
{
	return (__u64)BPF_CORE_READ((struct sock *)address, sk_wq) +
	       bpf_core_field_offset(struct socket_wq, wait);
}

static __always_inline struct wait_queue_entry *first_waiter(__u64 queue)
{
	__u64 head = queue + bpf_core_field_offset(struct wait_queue_head, head);
	__u64 next = (__u64)BPF_CORE_READ((struct list_head *)head, next);

	return next && next != head
		       ? (void *)(next - bpf_core_field_offset(struct wait_queue_entry, entry))
		       : NULL;
}

/* What a sleeper puts in a queue is on its own stack, which tells a task from any other pointer. */
static __always_inline bool is_on_stack_of(struct task_struct *task, const void *object)
{
	return (__u64)object - (__u64)BPF_CORE_READ(task, stack) < KERNEL_STACK_BYTES;
}

/* A socket in an epoll set is always in a queue, so there it is the set's own queue that tells. */
static __noinline struct wait_queue_entry *waiter_of(__u64 address)
{
	__u64 queue = queue_of(address);
	struct wait_queue_entry *waiter = first_waiter(queue);
	struct eppoll_entry *epoll =
		(void *)waiter - bpf_core_field_offset(struct eppoll_entry, wait);

	if (!waiter || BPF_CORE_READ(waiter, private) ||
	    (__u64)BPF_CORE_READ(epoll, whead) != queue)
		return waiter;
	return first_waiter((__u64)BPF_CORE_READ(epoll, base, ep) +
			    bpf_core_field_offset(struct eventpoll, wq));
}

static __always_inline struct task_struct *task_of(struct wait_queue_entry *waiter)
{
	struct poll_wqueues *poll = BPF_CORE_READ(waiter, private);
	struct task_struct *task = BPF_CORE_READ(poll, polling_task);

	if (!waiter || !poll)
		return NULL;
	if (is_on_stack_of(task, poll))
		return task;
	task = (void *)poll;
	return is_on_stack_of(task, waiter) ? task : NULL;
}

/* The task that is asleep on a socket: in a read or a write, in poll(), or in epoll_wait(). */
static __noinline struct task_struct *sleeper_of(__u64 address)
{
	return task_of(waiter_of(address));
}

/* In a read, or in a poll() of this and at most one more, as a runtime has for its signals. */
static __always_inline struct task_struct *sole_sleeper_of(__u64 address)
{
	struct wait_queue_entry *waiter = first_waiter(queue_of(address));
	struct poll_wqueues *poll = BPF_CORE_READ(waiter, private);
	struct task_struct *task = task_of(waiter);

	return (__u64)task == (__u64)poll || BPF_CORE_READ(poll, inline_index) <= 2 ? task : NULL;
}

/* Any of those, or io_uring. */
static __always_inline bool has_sleeper(__u64 address)
{
	return waiter_of(address);
}

/* A task at some moment. With no task, it is not known. */
struct task_mark {
	__u64 task;
	__u64 ran_ns;
	__u32 sleeps;
	__u32 is_asleep;
};

static __always_inline bool task_is_asleep(struct task_struct *task)
{
	return TASK_ASLEEP & (bpf_core_field_exists(task->__state) ? BPF_CORE_READ(task, __state)
								   : BPF_CORE_READ(task, state));
}

PROCEDURE task_mark(struct task_mark *mark, __u64 address)
{
	struct task_struct *task = (void *)address;

	mark->task = address;
	mark->is_asleep = task_is_asleep(task);
	mark->ran_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
	mark->sleeps = BPF_CORE_READ(task, nvcsw);
	return 0;
}

/* Its time on a processor since then, to a tick; or 0 unless it has wanted one all along. */
static inline __noinline __u32 task_ran_us(const struct task_mark *then)
{
	struct task_struct *task = (void *)then->task;
	__u64 ran_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
	__u32 sleeps = BPF_CORE_READ(task, nvcsw);

	return task && !then->is_asleep && sleeps == then->sleeps
		       ? (ran_ns - then->ran_ns) / 1000 + 1
		       : 0;
}

/* It went to sleep once since then, and still sleeps. */
static __always_inline bool task_is_away(const struct task_mark *then)
{
	struct task_struct *task = (void *)then->task;
	__u32 sleeps = BPF_CORE_READ(task, nvcsw);

	return !task || (task_is_asleep(task) && sleeps - then->sleeps <= 1);
}

static __always_inline bool is_nonblocking(__u64 address)
{
	return BPF_CORE_READ((struct sock *)address, sk_socket, file, f_flags) & O_NONBLOCK;
}

static __always_inline struct sock *socket_of_descriptor(__u32 descriptor)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;
	struct socket *socket;

	if (descriptor >= BPF_CORE_READ(table, max_fds))
		return NULL;
	bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + descriptor);
	socket = BPF_CORE_READ(file, private_data);
	/* Only a socket's private data points back at its file. */
	return file && BPF_CORE_READ(socket, file) == file ? BPF_CORE_READ(socket, sk) : NULL;
}

static __always_inline bool sndbuf_is_full(struct tcp_sock *tp)
{
	return SK(tp, sk_wmem_queued) * 3LL > SK(tp, sk_sndbuf) * 2LL;
}

/* It has asked for room, and sk_stream_is_writeable() still says no. */
static __always_inline bool waits_for_sndbuf(__u64 address)
{
	struct sock *sk = (void *)address;
	int queued = BPF_CORE_READ(sk, sk_wmem_queued);

	return (BPF_CORE_READ(sk, sk_socket, flags) & SOCK_NOSPACE) &&
	       BPF_CORE_READ(sk, sk_sndbuf) - queued < queued >> 1;
}

/* One of the registers of the current system call. They can be had since 5.15; before, it is 0. */
static __always_inline __u64 syscall_argument(int index)
{
	__u64 value = 0;

	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
		bpf_probe_read_kernel(&value, sizeof(value),
				      (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf()) +
					      index);
	return value;
}

/* The count that the current task gave sendfile(), or 0. */
static __always_inline __u64 sendfile_count(void)
{
	return syscall_argument(REG_SYSCALL_NUMBER) == SYSCALL_SENDFILE
		       ? syscall_argument(REG_SYSCALL3)
		       : 0;
}
