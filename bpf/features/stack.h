/*
 * Notes where writes are made, for user space to unwind.
 *
 * Nothing marks the write before a hold, and no hold says at its start whether it will stall. So
 * each write that could be either leaves a small note, and the last two are kept. They are sent as
 * the hold begins, while the writer's memory still matches them, if an allowance lasts; and
 * otherwise once the hold has become a stall.
 */
#pragma once

#include "features/script.h"
#include "state/scope.h"

#define NOTE_BYTES (2 * NP_WINDOW_BYTES)
#define NATIVE_NOTE_BYTES PAGE_BYTES
#define NOTED_WRITES 4096 /* after a socket's stall; more if its stalls are rarer */
#define FRESH_NOTES 256	  /* for one that has had none, and at first for all such */
#define MOST_NOTED_WRITES (1 << 28)
#define SAMPLE_BURST 64

/* The start of a struct np_stack_event. `head.seq` is one past the write's last byte. */
struct call_note {
	struct np_header head;
	struct np_call call;
	__u8 stack[NOTE_BYTES];
};

/* Sockets can share one. Each note names its connection. */
struct notebook {
	__u32 writers;
	__u8 latest;
	__u8 sent;
	struct script_thread thread;
	struct call_note notes[2];
};

MAP(notebooks, ARRAY, __u32, struct notebook, SIZED_BY_USER);

/* Shared by the sockets that have not stalled, as a program may open one for each request. */
static __u64 fresh_notes, more_fresh_notes;

struct sample_key {
	__u32 pid;
	__u16 port;
	__u16 is_stall;
};

MAP(samples, LRU_HASH, struct sample_key, __u64, SIZED_BY_USER);

/* A token bucket, kept as the time at which it will be full again. */
static __always_inline bool sample_allowed(struct sample_key key, __u64 gap_ns, __u64 now)
{
	__u64 *stored = bpf_map_lookup_elem(&samples, &key);
	__u64 full = (stored && *stored > now ? *stored : now) + gap_ns;

	return full - now <= SAMPLE_BURST * gap_ns &&
	       !bpf_map_update_elem(&samples, &key, &full, BPF_ANY);
}

/* Stacks must not take the room of the stalls themselves. */
static __always_inline bool buffer_has_room(bool is_stall)
{
	return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) + sizeof(struct np_stack_event) <
	       bpf_ringbuf_query(&events, BPF_RB_RING_SIZE) / (is_stall ? 2 : 4);
}

/* Returns the stack pointer. The registers that a call need not keep say nothing of its caller. */
static __always_inline __u64 registers_read(__u64 regs[NP_STACK_REGS])
{
	const __u64 *saved = (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
#ifdef __TARGET_ARCH_x86
	const __u8 to[] = { 3, 6, 7, 12, 13, 14, 15, 16 }, from[] = { 5, 4, 19, 3, 2, 1, 0, 16 };

#pragma unroll
	for (__u32 i = 0; i < sizeof(from); i++)
		regs[to[i]] = saved[from[i]];
#else
	bpf_probe_read_kernel(regs, NP_STACK_REGS * sizeof(*regs), saved);
#endif
	return regs[DWARF_SP];
}

/*
 * A read fails whole, and dearly, at a page that is not there: past the top of the stack, or in a
 * large buffer that was never touched. Returns how much of up to `wanted` bytes it copied.
 */
static __always_inline __u32 window_read(__u8 out[NP_WINDOW_BYTES],
					 const struct script_thread *thread, __u64 sp, __u64 offset,
					 __u64 wanted)
{
	__u64 from = sp + offset, room = MIN(thread->image.start_stack - sp, thread->pointer - sp);
	__u64 size = room > offset ? MIN(room - offset, wanted) : 0;

	/* Newer compilers would otherwise test a copy, whose bounds the verifier does not carry. */
	barrier_var(size);
	if (!size || size > NP_WINDOW_BYTES)
		return 0;
	if (!bpf_probe_read_user(out, size, (void *)from))
		return size;
	size = ~from;
	barrier_var(size);
	size = (size & (PAGE_BYTES - 1)) + 1;
	bpf_probe_read_user(out, size, (void *)from);
	return size + (bpf_probe_read_user(out + size, PAGE_BYTES, (void *)(from + size))
			       ? 0
			       : PAGE_BYTES);
}

static __always_inline __u32 stack_read(__u8 stack[NP_STACK_BYTES], __u64 sp)
{
	for (__u32 size = NP_STACK_BYTES; size >= PAGE_BYTES; size -= PAGE_BYTES) {
		/* Up to the end of a page, since the top of the stack is one. */
		__u64 skipped = sp & (PAGE_BYTES - 1);

		barrier_var(skipped);
		skipped &= PAGE_BYTES - 1;
		if (!bpf_probe_read_user(stack, size - skipped, (void *)sp))
			return size - skipped;
	}
	return 0;
}

static __always_inline struct notebook *notebook_at(__u32 index)
{
	index %= NP_NOTEBOOKS;
	return config.has.stack ? bpf_map_lookup_elem(&notebooks, &index) : NULL;
}

VERIFIED_ONCE __u64 notebook_code_mark(__u32 index, __u64 code)
{
	struct notebook *book = notebook_at(index);

	return book ? code_mark(&book->thread, code) : 0;
}

VERIFIED_ONCE int notebook_search(__u32 index)
{
	struct notebook *book = notebook_at(index);

	/* A thread that runs no script would pay for the search at each write. */
	if (!book || (!book->thread.state && book->thread.searched_jiffies == jiffies_stamp()))
		return 0;
	book->thread.searched_jiffies = jiffies_stamp();
	if (book->thread.runtime.frames == NP_FRAMES_PACKED)
		local_search(&book->thread);
	else if (book->thread.runtime.thread_id)
		thread_search(&book->thread);
	return 0;
}

VERIFIED_ONCE int notebook_frames(__u32 index, __u64 frame)
{
	struct notebook *book = notebook_at(index);
	struct np_call *call;

	if (!book)
		return 0;
	call = &book->notes[book->latest & 1].call;
	book->thread.window_bytes = 0;
	if (book->thread.runtime.frames == NP_FRAMES_PACKED)
		packed_frames_read(&book->thread, call);
	for (int i = 0; i < NP_SCRIPT_FRAMES && frame; i++)
		frame = linked_frame_read(&book->thread, index, call, frame);
	return 0;
}

VERIFIED_ONCE int notebook_stack(__u32 index, __u64 sp)
{
	struct notebook *book = notebook_at(index);
	struct call_note *note;

	if (!book)
		return 0;
	note = &book->notes[book->latest & 1];
	note->call.size =
		window_read(note->stack, &book->thread, sp, 0,
			    book->thread.has_runtime ? NP_WINDOW_BYTES : NATIVE_NOTE_BYTES);
	if (note->call.far_offset)
		note->call.far_size = window_read(note->stack + NP_WINDOW_BYTES, &book->thread, sp,
						  note->call.far_offset, NP_WINDOW_BYTES);
	return 0;
}

VERIFIED_ONCE int notebook_refresh(__u32 index)
{
	struct notebook *book = notebook_at(index);

	if (book)
		thread_refresh(&book->thread);
	return 0;
}

static __always_inline void note_take(struct notebook *book, struct socket_state *state)
{
	struct call_note *note = &book->notes[++book->latest & 1];
	__u64 sp = registers_read(note->call.regs), frame = 0;
	struct script_thread *thread = &book->thread;
	__u32 index = state->fixed.index;

	notebook_refresh(index);
	book->sent = false;
	thread->is_held = state->sender.holding;
	note->head.id = state->fixed.id;
	note->head.seq = state->writes.end_seq;
	note->call.pid = thread->pid;
	note->call.tid = thread->tid;
	note->call.size = note->call.far_size = note->call.frame_count = 0;
	note->call.far_offset = thread->runtime.far_offset;
	note->call.interpreted = thread->has_runtime;
	if (thread->runtime.frames == NP_FRAMES_LINKED) {
		frame = innermost_frame(thread);
		if (!frame) {
			notebook_search(index);
			frame = innermost_frame(thread);
		}
	} else if (thread->runtime.frames == NP_FRAMES_PACKED && !thread->runtime.local_offset) {
		notebook_search(index);
	}
	if (thread->runtime.frames != NP_FRAMES_ON_STACK)
		notebook_frames(index, frame);
	/* A script's frames say more than its interpreter's stack does. */
	if (!note->call.frame_count)
		notebook_stack(index, sp);
}

/* In the writer's context. */
VERIFIED_ONCE int stack_note(__u64 address)
{
	struct socket_state *state = table_get(address);
	struct notebook *book = state ? notebook_at(state->fixed.index) : NULL;

	if (!book)
		return 0;
	__sync_fetch_and_add(&book->writers, 1);
	barrier();
	if (book->writers == 1)
		note_take(book, state);
	__sync_fetch_and_add(&book->writers, -1);
	return 0;
}

static __always_inline bool note_is_of(const struct call_note *note,
				       const struct socket_state *state)
{
	return note->call.pid && note->head.id.send == state->fixed.id.send &&
	       note->head.id.recv == state->fixed.id.recv;
}

/* With `is_writing`, the current task has just made the note, and its whole stack can be had. */
VERIFIED_ONCE int note_send(__u32 index, __u32 seq, int previous, int is_writing)
{
	struct notebook *book = notebook_at(index);
	struct np_stack_event *event;
	struct call_note *note;
	__u64 size;

	if (!book)
		return 0;
	note = &book->notes[(book->latest + previous) & 1];
	note->call.previous = previous;
	size = note->call.frame_count;
	/* Unrolled: a compiler may otherwise count in a way whose bounds older verifiers lose. */
#pragma unroll
	for (__u32 i = 0; i < NP_SCRIPT_FRAMES; i++)
		if (i >= size)
			note->call.frames[i] = (struct np_script_frame){};
	if (is_writing && !note->call.far_offset) {
		event = event_open(sizeof(*event), NP_EVENT_STACK, note->head.id, seq,
				   bpf_ktime_get_ns());
		if (!event)
			return 0;
		bpf_probe_read_kernel(&event->call, sizeof(event->call), &note->call);
		event->call.size = stack_read(event->stack, event->call.regs[DWARF_SP]);
		event_send(event);
		return 0;
	}
	size = note->call.far_size ? NP_WINDOW_BYTES + note->call.far_size : note->call.size;
	barrier_var(size);
	if (size <= NOTE_BYTES) {
		__u32 end_seq = note->head.seq;

		note->head = (struct np_header){ bpf_ktime_get_ns(), note->head.id, NP_EVENT_STACK,
						 seq };
		bpf_ringbuf_output(&events, note,
				   __builtin_offsetof(struct call_note, stack) + size, 0);
		note->head.seq = end_seq;
	}
	return 0;
}

static __always_inline bool stacks_allowed(const struct socket_state *state, __u32 pid,
					   bool is_stall)
{
	const struct np_tuple *tuple = &state->fixed.tuple;
	struct sample_key key = { pid, tuple->accepted ? tuple->local_port : tuple->remote_port,
				  false };
	__u64 now = bpf_ktime_get_ns();

	if (is_stall)
		return sample_allowed((struct sample_key){ .is_stall = true },
				      NS(STALL_SAMPLE_GAP_US), now);
	return sample_allowed(key, NS(SAMPLE_GAP_US), now) &&
	       sample_allowed((struct sample_key){}, NS(HOST_SAMPLE_GAP_US), now);
}

/* Returns how many notes to send for the socket's present hold: none, its own, or also the one
 * before. */
VERIFIED_ONCE int notes_due(__u64 address, int is_stall)
{
	struct socket_state *state = table_get(address);
	struct notebook *book = state ? notebook_at(state->fixed.index) : NULL;
	const struct call_note *held, *before;
	const struct np_hold *hold;

	if (!book || book->sent || book->writers)
		return 0;
	hold = &state->sender.hold;
	held = &book->notes[book->latest & 1];
	before = &book->notes[(book->latest + 1) & 1];
	if (!note_is_of(held, state) || !seq_after(held->head.seq, hold->seq) ||
	    !buffer_has_room(is_stall) || !stacks_allowed(state, held->call.pid, is_stall))
		return 0;
	book->sent = true;
	return 1 + (note_is_of(before, state) && hold->ahead_bytes &&
		    (before->head.seq == hold->seq || before->head.seq == hold->blocker_end));
}

/* One call after another and not within it, as a chain of calls gets 512 bytes of stack in all. */
static __always_inline void stacks_send(const struct socket_state *state, bool is_stall)
{
	int count = notes_due(state->fixed.address, is_stall);

	if (count > 0)
		note_send(state->fixed.index, state->sender.hold.seq, false, !is_stall);
	if (count > 1)
		note_send(state->fixed.index, state->sender.hold.seq, true, false);
}

/* After a write that left bytes unsent, which `began` a hold or did not. */
static __always_inline void stack_note_held(const struct socket_state *state, bool began)
{
	if (!config.has.stack || !hold_in_scope(state))
		return;
	stack_note(state->fixed.address);
	if (began)
		stacks_send(state, false);
}

/* Only under Nagle can a write that left at once be the one that the next waits for. */
static __always_inline void stack_note_unheld(struct tcp_sock *tp, struct socket_state *state,
					      __u8 by)
{
	struct socket_writes *writes = &state->writes;

	if (!config.has.stack || !(by || state->stall.has_stalled) ||
	    (READ_BITS(tp, nonagle) & NAGLE_OFF))
		return;
	if (state->stall.has_stalled && writes->noted_stall != state->stall.seq) {
		if (writes->noted_stall)
			writes->longest_run = MAX(writes->longest_run, writes->since_stall);
		writes->noted_stall = state->stall.seq;
		writes->since_stall = 0;
	}
	if (++writes->since_stall > NOTED_WRITES + 2ULL * writes->longest_run)
		return;
	if (!state->stall.has_stalled) {
		if (writes->since_stall > FRESH_NOTES ||
		    fresh_notes >= FRESH_NOTES + more_fresh_notes)
			return;
		fresh_notes++;
	}
	stack_note(address_of(tp));
}

/* At a socket's first stall. If the notes had run out by then, it needs a longer allowance. */
static __always_inline void fresh_notes_renew(void)
{
	if (fresh_notes >= FRESH_NOTES + more_fresh_notes)
		more_fresh_notes = MIN(16 * fresh_notes, MOST_NOTED_WRITES);
	fresh_notes = 0;
}
