/* The way out of the kernel: events and counters. */
#pragma once

#include "kernel/compat.h"

/* Maps without a size here are sized by user space. */
#define MAP(name, kind, key_type, value_type, entries)                                             \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
		__uint(max_entries, entries);                                                      \
	} name SEC(".maps")
#define SIZED_BY_USER 1

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

MAP(counters, PERCPU_ARRAY, __u32, struct np_counters, 1);

/* Atomic although per CPU: a softirq can interrupt one program with another. */
#define COUNT(field) COUNT_MANY(field, 1)
#define COUNT_MANY(field, amount)                                                                  \
	do {                                                                                       \
		__u32 zero_ = 0;                                                                   \
		struct np_counters *counters_ = bpf_map_lookup_elem(&counters, &zero_);            \
		if (counters_)                                                                     \
			__sync_fetch_and_add(&counters_->field, amount);                           \
	} while (0)

#define SMALL_EVENT 256

/* The compiler clears a small event in line, but has no loop for a large one. */
static __u8 zeros[sizeof(struct np_stack_event)];

/*
 * Returns room for an event, or counts it as lost. The ring buffer holds earlier events there, so
 * all but the header is zeroed: this is the only way to get room.
 */
static __always_inline void *event_open(__u64 size, enum np_event_type type, struct np_conn_id id,
					__u32 seq, __u64 now)
{
	struct np_header *head = bpf_ringbuf_reserve(&events, size, 0);

	if (!head) {
		COUNT(lost_buffer);
		return NULL;
	}
	if (size <= SMALL_EVENT)
		__builtin_memset(head, 0, size);
	else
		bpf_probe_read_kernel(head, size, zeros);
	*head = (struct np_header){ .time_ns = now, .id = id, .type = type, .seq = seq };
	return head;
}

#pragma GCC poison bpf_ringbuf_reserve

#define DOZE_SHARE 32 /* of the buffer, which may fill before a reader that dozes is woken */

/* The kernel wakes the reader only when it has caught up, so the reader decides the batch size. */
static __always_inline __u64 wakeup_choose(const struct np_header *event)
{
	if (!config.has.dozes || !shared.is_dozing)
		return 0;
	if (event->type != NP_EVENT_HINT &&
	    bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) <
		    bpf_ringbuf_query(&events, BPF_RB_RING_SIZE) / DOZE_SHARE)
		return BPF_RB_NO_WAKEUP;
	shared.is_dozing = false;
	return BPF_RB_FORCE_WAKEUP;
}

static __always_inline void event_send(void *event)
{
	bpf_ringbuf_submit(event, wakeup_choose(event));
}
