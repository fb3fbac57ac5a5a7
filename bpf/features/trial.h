/* For `try`: reports each exchange, and keeps the list of the sockets that it may change. */
#pragma once

#include "kernel/waiting.h"
#include "state/scope.h"

struct meter {
	struct np_conn_id id;
	__u32 segments_out;
	__u32 write_seq;
	__u32 writes;	       /* since the last read */
	struct np_offer offer; /* made here, as the stack has no room for it */
};

/* By the socket's index in the table. */
MAP(meters, ARRAY, __u32, struct meter, SIZED_BY_USER);

/* Outlives the tracer in its helper, which finds here what to put back. */
MAP(offered, HASH, __u64, struct np_offer, SIZED_BY_USER);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} offers SEC(".maps");

/* By probed reads: at the end of a trace, the socket may be gone. */
VERIFIED_ONCE int trial_report(__u64 address, __u64 ended_ns, __u32 flags)
{
	struct socket_state *state = table_get(address);
	struct meter *meter = state ? bpf_map_lookup_elem(&meters, &state->fixed.index) : NULL;
	struct note *note = bpf_map_lookup_elem(&notes, &address);
	struct np_offer *offer = bpf_map_lookup_elem(&offered, &address);
	struct tcp_sock *tp = (void *)address;
	struct np_exchange_event *event;
	__u32 cgroup;

	if (!meter || !writer_is_named(state))
		return 0;
	cgroup = offer ? cgroup_identify(NP_CGROUP_V2, (__u64)socket_cgroup(address)) : 0;
	event = event_open(sizeof(*event), NP_EVENT_EXCHANGE, meter->id, 0, ended_ns);
	if (!event)
		return 0;
	event->tuple = state->fixed.tuple;
	event->writer = state->sender.hold.writer;
	event->flags = flags;
	event->cgroup = cgroup;
	if (BPF_CORE_READ((struct sock *)tp, __sk_common.skc_net.net, ns.inum) == config.host_netns)
		event->flags |= NP_EXCHANGE_ON_HOST;
	if (note && note->cleared)
		event->flags |= NP_EXCHANGE_CLEARED;
	if (offer && offer->is_set && (BPF_CORE_READ_BITFIELD_PROBED(tp, nonagle) & NAGLE_OFF))
		event->flags |= NP_EXCHANGE_CHANGED;
	if (!(flags & NP_EXCHANGE_STREAM)) {
		event->took_ns = ended_ns - state->exchange.began_ns;
		/* The server sees neither the request's way here nor the reply's way back. */
		if (state->fixed.tuple.accepted)
			event->took_ns += (BPF_CORE_READ(tp, rtt_min.s[0].v) + 1) * 1000ULL;
		event->segments = BPF_CORE_READ(tp, data_segs_out) - meter->segments_out;
		event->bytes = BPF_CORE_READ(tp, write_seq) - meter->write_seq;
		meter->segments_out += event->segments;
		meter->write_seq += event->bytes;
	}
	event_send(event);
	return 0;
}

/* Or was, until the trial changed it. */
static __always_inline bool is_up_to_nagle(struct tcp_sock *tp, const struct socket_state *state)
{
	return !(READ_BITS(tp, nonagle) & NAGLE_OFF) ||
	       bpf_map_lookup_elem(&offered, &state->fixed.address);
}

/* After each write and each read. */
PROCEDURE trial_step(struct tcp_sock *tp, struct socket_state *state, bool is_write)
{
	struct meter *meter = bpf_map_lookup_elem(&meters, &state->fixed.index);

	if (!meter)
		return 0;
	if (meter->id.send != state->fixed.id.send) {
		bool is_old = READ(tp, data_segs_in);
		__u32 write_seq = READ(tp, write_seq);

		/* Or one load would serve for both sources, which the verifier refuses. */
		barrier_var(write_seq);
		meter->id = state->fixed.id;
		meter->writes = 0;
		meter->segments_out = is_old ? READ(tp, data_segs_out) : 0;
		meter->write_seq = is_old ? write_seq : state->fixed.id.send;
	}
	if (is_write)
		meter->offer.descriptor = (int)syscall_argument(REG_ARG0);
	meter->writes = is_write ? meter->writes + 1 : 0;
	if (meter->writes == NP_TRAFFIC_WRITES && is_up_to_nagle(tp, state))
		trial_report(address_of(tp), bpf_ktime_get_ns(), NP_EXCHANGE_STREAM);
	return 0;
}

static __always_inline void trial_write(struct socket_state *state, __u8 by)
{
	if (config.has.trial && !state->sender.holding)
		writer_refresh(state, by);
}

/* 0 once the program has closed it. */
static __always_inline __u64 socket_inode(__u64 address)
{
	return BPF_CORE_READ((struct sock *)address, sk_socket, file, f_inode, i_ino);
}

/* Listed before it is announced, so that nothing is changed that would not be put back. */
VERIFIED_ONCE int offer_make(__u64 address)
{
	struct np_offer *known = bpf_map_lookup_elem(&offered, &address);
	struct socket_state *state = table_get(address);
	struct meter *meter = state ? bpf_map_lookup_elem(&meters, &state->fixed.index) : NULL;
	__u64 inode = socket_inode(address);
	struct np_offer *offer;

	if (!meter || !writer_is_named(state) || (known && known->inode == inode))
		return 0;
	offer = &meter->offer;
	offer->address = address;
	offer->inode = inode;
	offer->id = state->fixed.id;
	offer->tuple = state->fixed.tuple;
	offer->writer = state->sender.hold.writer;
	if (!bpf_map_update_elem(&offered, &address, offer, BPF_ANY) &&
	    bpf_ringbuf_output(&offers, offer, sizeof(*offer), 0))
		bpf_map_delete_elem(&offered, &address);
	return 0;
}

static __always_inline void trial_offer(const struct socket_state *state)
{
	if (config.has.trial && shared.is_offering && state->sender.holding &&
	    state->sender.hold.held_by == NP_HELD_NAGLE)
		offer_make(state->fixed.address);
}

/* Before setsockopt() sets TCP_NODELAY. */
static __always_inline void offer_note_option(__u64 address, __u32 value)
{
	struct np_offer *offer = bpf_map_lookup_elem(&offered, &address);
	__u8 state = BPF_CORE_READ((struct sock *)address, __sk_common.skc_state);
	struct note *note;

	if (offer && value == config.cookie)
		offer->is_set = true;
	else if (offer)
		offer->taken_over = true;
	/* Once the offers have stopped, it is the trial that clears it. */
	if (value || state == TCP_CLOSE || state == TCP_LISTEN || (offer && !shared.is_offering))
		return;
	note = note_open(address);
	if (note)
		note->cleared = true;
}

/* Before getsockopt() reads it. */
static __always_inline void offer_note_reading(__u64 address)
{
	struct np_offer *offer = bpf_map_lookup_elem(&offered, &address);

	if (offer && offer->is_set && !offer->taken_over && shared.is_offering &&
	    (offer->writer.pid == current_pid() ||
	     (config.kinds && current_selected() == config.kinds)))
		offer->was_read = true;
}

/* Never attached: tells a trial whether a socket that it can't find is still open. */
SEC("raw_tp") int BPF_PROG(np_is_open, __u64 address, __u64 inode)
{
	return socket_inode(address) == inode;
}
