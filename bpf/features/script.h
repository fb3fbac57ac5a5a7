/* Notes where a thread is in its Python or PHP program. User space gives the offsets, and the
 * names. */
#ifndef NP_BPF_FEATURES_SCRIPT_H
#define NP_BPF_FEATURES_SCRIPT_H

#include "state/process.h"

#define THREAD_STEPS 512
/* pthread_self() is the thread pointer on x86-64, and a little below it on arm64. */
#define THREAD_BLOCK_BYTES 4096

MAP(runtimes, LRU_HASH, struct np_image, struct np_runtime, SIZED_BY_USER);

/* What is known of a socket's last writer, so that the next write need not find it again. */
struct script_thread {
	__u64 task;
	__u64 state; /* Python's PyThreadState */
	__u64 id;
	__u32 searched_jiffies;
	struct np_runtime runtime;
	__u64 words[NP_FRAME_WORDS];
};

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline __u64 thread_pointer(void)
{
	struct task_struct *task = current_task();

#ifdef __TARGET_ARCH_x86
	return BPF_CORE_READ(task, thread.fsbase);
#else
	return BPF_CORE_READ(task, thread.uw.tp_value);
#endif
}

static __always_inline bool runtime_find(struct script_thread *thread)
{
	__u64 id = bpf_get_current_pid_tgid();
	struct task_struct *task = current_task();
	struct np_runtime *runtime;
	struct mm_struct *mm;
	struct np_image image;

	if (thread->task == id)
		return true;
	mm = BPF_CORE_READ(task, mm);
	image = (struct np_image){ BPF_CORE_READ(mm, start_code), BPF_CORE_READ(mm, start_stack) };
	runtime = bpf_map_lookup_elem(&runtimes, &image);
	if (!runtime)
		return false;
	thread->runtime = *runtime;
	thread->task = id;
	thread->state = thread->searched_jiffies = 0;
	return true;
}

static __always_inline __u64 thread_frame(const struct np_runtime *runtime, __u64 state)
{
	__u64 frame = user_word(state + runtime->thread_frame);

	return runtime->has_cframe ? user_word(frame + runtime->cframe_frame) : frame;
}

/* A writer has let go of the GIL, so the interpreter's current thread is another, or none. */
static __always_inline void thread_search(struct script_thread *thread)
{
	const struct np_runtime *runtime = &thread->runtime;
	__u64 pointer = thread_pointer(), next = user_word(runtime->root), state = 0;

	thread->state = 0;
	for (int i = 0; i < THREAD_STEPS; i++) {
		if (!state) {
			if (!next)
				return;
			state = user_word(next + runtime->first_thread);
			next = user_word(next + runtime->next_interpreter);
		}
		thread->id = user_word(state + runtime->thread_id);
		if (pointer - thread->id < THREAD_BLOCK_BYTES && thread_frame(runtime, state)) {
			thread->state = state;
			return;
		}
		state = user_word(state + runtime->next_thread);
	}
}

/* Returns 0 if the state that was found has since been freed, or passed to another thread. */
static __always_inline __u64 innermost_frame(const struct script_thread *thread)
{
	const struct np_runtime *runtime = &thread->runtime;

	if (!runtime->thread_id)
		return user_word(runtime->root);
	if (!thread->state || user_word(thread->state + runtime->thread_id) != thread->id)
		return 0;
	return thread_frame(runtime, thread->state);
}

static __always_inline void frames_read(struct script_thread *thread, struct np_call *call,
					__u64 frame)
{
	const struct np_runtime *runtime = &thread->runtime;
	const __u32 mask = NP_FRAME_WORDS - 1;

	for (int i = 0; i < NP_SCRIPT_FRAMES && frame; i++) {
		struct np_script_frame *out = &call->frames[i];

		if (bpf_probe_read_user(thread->words,
					(runtime->frame_words & mask) * sizeof(__u64),
					(void *)frame))
			return;
		out->code = thread->words[runtime->code & mask];
		out->position = thread->words[runtime->position & mask];
		out->line = runtime->line ? (__u32)user_word(out->position + runtime->line) : 0;
		call->frame_count = i + 1;
		frame = thread->words[runtime->previous & mask];
	}
}

/* So that user space can know an interpreter before its first write. */
SEC("raw_tp/sched_process_exec") int BPF_PROG(np_exec)
{
	struct task_struct *task = current_task();
	__u32 pid = current_pid();
	char name[4] = {};
	void *event;

	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
	if (!pid || current_selected() != config.kinds || name[0] != 'p' ||
	    !((name[1] == 'y' && name[2] == 't') || (name[1] == 'h' && name[2] == 'p')))
		return 0;
	event = event_open(sizeof(struct np_header), NP_EVENT_EXEC, (struct np_conn_id){}, pid, 0);
	if (event)
		event_send(event);
	return 0;
}

#endif
