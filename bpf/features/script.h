/* Notes where a thread is in its script. User space gives the offsets, and the names. */
#pragma once

#include "state/process.h"

#define THREAD_STEPS 512
/* pthread_self() is the thread pointer on x86-64, and a little below it on arm64. */
#define THREAD_BLOCK_BYTES 4096
#ifdef __TARGET_ARCH_x86
#define LOCAL_STEP (-8) /* thread-local storage is below the thread pointer */
#else
#define LOCAL_STEP 8
#endif

MAP(runtimes, LRU_HASH, struct np_image, struct np_runtime, SIZED_BY_USER);

#define PAGE_BYTES 4096
#define WINDOW_WORDS 512
#define CALLERS_BYTES 2304

/* What is known of a socket's last writer, so that the next write need not find it again. */
struct script_thread {
	__u64 task;
	__u64 runtimes_changed;
	struct np_image image;
	__u64 pointer; /* to its thread-local storage */
	__u64 state;   /* Python's PyThreadState */
	__u64 id;
	__u32 pid, tid;
	__u32 searched_jiffies;
	__u32 has_runtime;
	__u32 is_held; /* this write */
	struct np_runtime runtime;
	struct np_code_sample sample;	  /* too large for the stack */
	__u64 window_start, window_bytes; /* of `words`, which is a copy of some frames */
	__u64 words[WINDOW_WORDS + NP_FRAME_WORDS];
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

static __always_inline void thread_refresh(struct script_thread *thread)
{
	__u64 id = bpf_get_current_pid_tgid();
	struct task_struct *task;
	struct np_runtime *runtime;
	struct mm_struct *mm;

	if (thread->task == id && thread->runtimes_changed == shared.runtimes_changed)
		return;
	thread->task = id;
	thread->runtimes_changed = shared.runtimes_changed;
	thread->pid = current_pid();
	thread->tid = current_tid();
	thread->pointer = thread_pointer();
	task = current_task();
	mm = BPF_CORE_READ(task, mm);
	thread->image =
		(struct np_image){ BPF_CORE_READ(mm, start_code), BPF_CORE_READ(mm, start_stack) };
	runtime = bpf_map_lookup_elem(&runtimes, &thread->image);
	thread->has_runtime = !!runtime;
	if (runtime)
		thread->runtime = *runtime;
	else
		thread->runtime = (struct np_runtime){};
	thread->state = thread->searched_jiffies = 0;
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
	__u64 pointer = thread->pointer, next = user_word(runtime->root), state = 0;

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

/* A helper's call costs as much as a kilobyte of its copying. */
static __always_inline bool window_fill(struct script_thread *thread, __u64 start, __u64 bytes)
{
	thread->window_start = start;
	thread->window_bytes = bytes;
	barrier_var(bytes);
	return bytes <= WINDOW_WORDS * sizeof(__u64) &&
	       !bpf_probe_read_user(thread->words, bytes, (void *)start);
}

/* Returns 0 if the state that was found has since been freed, or passed to another thread. */
static __always_inline __u64 innermost_frame(struct script_thread *thread)
{
	const struct np_runtime *runtime = &thread->runtime;
	__u64 frame;

	if (!runtime->thread_id)
		return user_word(runtime->root);
	if (!thread->state ||
	    !window_fill(thread, thread->state,
			 MAX(runtime->thread_id, runtime->thread_frame) + sizeof(__u64)) ||
	    thread->words[runtime->thread_id / sizeof(__u64) % WINDOW_WORDS] != thread->id)
		return 0;
	frame = thread->words[runtime->thread_frame / sizeof(__u64) % WINDOW_WORDS];
	return runtime->has_cframe ? user_word(frame + runtime->cframe_frame) : frame;
}

/*
 * Three reads for each frame would be most of a note's cost. So for a write that was not held, code
 * that keeps giving the same mark is read only now and then. A stale mark loses the line.
 */
#define KNOWN_CODES 1024
#define TRUSTED_AFTER 16
#define READ_EVERY 128

static struct known_code {
	__u64 address, mark, uses;
} known_codes[KNOWN_CODES];

static __always_inline struct known_code *known_code_at(__u64 address)
{
	return &known_codes[(address * 0x9e3779b97f4a7c15 >> 32) % KNOWN_CODES];
}

/* The pointer to the function's name follows that to the file's name. */
static __always_inline __u64 code_mark(struct script_thread *thread, __u64 code)
{
	__u32 file = thread->runtime.code_file, lines = thread->runtime.code_lines;
	struct known_code *known = known_code_at(code);
	struct np_code_sample *sample = &thread->sample;
	__u64 words[4], mark;

	*sample = (struct np_code_sample){};
	bpf_probe_read_user(words, sizeof(words), (void *)((code & ~3ULL) + file));
	bpf_probe_read_user(sample->lines, sizeof(sample->lines),
			    (void *)((lines - file == 16 ? words[2] : words[3]) + NP_LINES_DATA));
	bpf_probe_read_user_str(sample->file, sizeof(sample->file),
				(void *)(words[0] + thread->runtime.text_data));
	mark = np_code_mark(sample, words[1]);
	known->uses = known->address == code && known->mark == mark ? known->uses + 1 : 0;
	known->address = code;
	return known->mark = mark;
}

VERIFIED_ONCE __u64 notebook_code_mark(__u32 index, __u64 code);

static __always_inline void frame_mark(struct script_thread *thread, __u32 book,
				       struct np_script_frame *out)
{
	struct known_code *known = known_code_at(out->code);

	if (known->address == out->code && known->uses >= TRUSTED_AFTER &&
	    known->uses % READ_EVERY && !thread->is_held) {
		known->uses++;
		out->line = known->mark;
	} else {
		out->line = notebook_code_mark(book, out->code);
	}
}

/* Returns the caller's frame, or 0. */
static __always_inline __u64 linked_frame_read(struct script_thread *thread, __u32 book,
					       struct np_call *call, __u64 frame)
{
	const struct np_runtime *runtime = &thread->runtime;
	__u64 end = frame + runtime->frame_words * sizeof(__u64), index = call->frame_count;
	const __u32 mask = NP_FRAME_WORDS - 1;
	struct np_script_frame *out;
	const __u64 *words;

	if (frame < thread->window_start || end > thread->window_start + thread->window_bytes) {
		__u64 start = runtime->callers_are_near
				      ? frame - MIN(frame % PAGE_BYTES, CALLERS_BYTES)
				      : frame;

		if (!window_fill(thread, start, end - start))
			return 0;
	}
	words = &thread->words[(frame - thread->window_start) / sizeof(__u64) % WINDOW_WORDS];
	out = &call->frames[index % NP_SCRIPT_FRAMES];
	out->code = words[runtime->code & mask];
	out->position = words[runtime->position & mask];
	out->line = runtime->line ? (__u32)user_word(out->position + runtime->line) : 0;
	if (runtime->code_file)
		frame_mark(thread, book, out);
	call->frame_count = index + 1;
	return words[runtime->previous & mask];
}

/* The start of Ruby's execution context. Its frames grow down from the end of the array. */
struct packed_frames {
	__u64 array, words, innermost;
};

static __always_inline bool packed_find(const struct script_thread *thread, __s64 offset,
					struct packed_frames *found)
{
	__u64 context = user_word(thread->pointer + offset), used;

	if (!context || bpf_probe_read_user(found, sizeof(*found), (void *)context))
		return false;
	used = found->array + found->words * sizeof(__u64) - found->innermost;
	return found->words - 256 < 1 << 28 && found->innermost > found->array &&
	       used - 1 < found->words * sizeof(__u64) &&
	       !(used % (thread->runtime.frame_words * sizeof(__u64)));
}

/*
 * Stripped builds name no thread-local word, but only one leads to a sound context. It is at the
 * same place in every thread, as a library that is there from the start gets a fixed one.
 */
static __always_inline void local_search(struct script_thread *thread)
{
	struct np_runtime *known = bpf_map_lookup_elem(&runtimes, &thread->image);
	struct packed_frames found;

	for (int i = 1; known && i <= THREAD_STEPS; i++) {
		if (known->local_offset)
			break;
		if (packed_find(thread, LOCAL_STEP * i, &found))
			known->local_offset = LOCAL_STEP * i;
	}
	thread->runtime.local_offset = known ? known->local_offset : 0;
}

/* A method that is written in C has no code, and is left out. */
static __always_inline void packed_frames_read(struct script_thread *thread, struct np_call *call)
{
	const struct np_runtime *runtime = &thread->runtime;
	const __u32 mask = NP_FRAME_WORDS - 1;
	struct packed_frames found;

	if (!packed_find(thread, runtime->local_offset, &found) ||
	    !window_fill(thread, found.innermost,
			 MIN(found.array + found.words * sizeof(__u64) - found.innermost,
			     WINDOW_WORDS * sizeof(__u64))))
		return;
	for (__u32 i = 0; i < 2 * NP_SCRIPT_FRAMES; i++) {
		__u64 at = i * runtime->frame_words, index = *(volatile __u16 *)&call->frame_count;
		const __u64 *words = &thread->words[at % WINDOW_WORDS];

		if ((at + runtime->frame_words) * sizeof(__u64) > thread->window_bytes ||
		    index >= NP_SCRIPT_FRAMES)
			return;
		call->frames[index] =
			(struct np_script_frame){ .code = words[runtime->code & mask],
						  .position = words[runtime->position & mask] };
		call->frame_count =
			index + (call->frames[index].code && call->frames[index].position);
	}
}

static __always_inline bool starts_like_runtime(const char name[4])
{
	static const char starts[][4] = { "pyt", "php", "rub", "nod", "jav" };
	bool does = false;

#pragma unroll
	for (__u32 i = 0; i < sizeof(starts) / sizeof(*starts); i++)
		does |= name[0] == starts[i][0] && name[1] == starts[i][1] &&
			name[2] == starts[i][2];
	return does;
}

/* So that user space can know a runtime before its first write. */
SEC("raw_tp/sched_process_exec") int BPF_PROG(np_exec)
{
	struct task_struct *task = current_task();
	__u32 pid = current_pid();
	char name[4] = {};
	void *event;

	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
	if (!pid || current_selected() != config.kinds || !starts_like_runtime(name))
		return 0;
	event = event_open(sizeof(struct np_header), NP_EVENT_EXEC, (struct np_conn_id){}, pid, 0);
	if (event)
		event_send(event);
	return 0;
}
