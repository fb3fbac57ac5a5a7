/* Which connection a socket is, and whether the scope selects it. */
#pragma once

#include "state/process.h"
#include "state/table.h"
#include "state/waits.h"

#define FIRST_STEPS 48 /* enough to show a connection's first round */

/* From the id of an end that a selected process has used, to its socket. */
MAP(claims, HASH, struct np_conn_id, __u64, SIZED_BY_USER);

/*
 * A stall towards an end that no target has used yet, under that end's id. If a target then reads
 * the bytes, it was one of its connections after all.
 */
MAP(unclaimed, LRU_HASH, struct np_conn_id, struct np_hold_event, SIZED_BY_USER);

/* What a program did to a socket that may never get into the table. */
struct note {
	__u64 connect_ns;
	__u8 quickack;	/* an NP_RESUME_QUICKACK_ flag */
	__u8 cleared;	/* TCP_NODELAY, once connected */
	__u8 connector; /* how the scope selects the process below, which connects */
	__u32 pid;
	char comm[NP_COMM_LEN];
};

MAP(notes, LRU_HASH, __u64, struct note, SIZED_BY_USER);

static __always_inline __u16 local_port(struct tcp_sock *tp)
{
	return bpf_ntohs(READ((struct inet_sock *)tp, inet_sport));
}

static __always_inline __u16 remote_port(struct tcp_sock *tp)
{
	return bpf_ntohs(SK(tp, __sk_common.skc_dport));
}

static __always_inline __u32 first_received(struct tcp_sock *tp)
{
	return READ(tp, rcv_nxt) - READ(tp, bytes_received);
}

/* Only the connecting end counts its SYN as acknowledged. */
static __always_inline struct np_conn_id connection_id(struct tcp_sock *tp, bool accepted)
{
	return (struct np_conn_id){ .send = READ(tp, snd_una) - READ(tp, bytes_acked) + !accepted,
				    .recv = first_received(tp) };
}

/*
 * The accepting end inherits the listener's backlog. For a backlog of 0 the bytes sent tell, except
 * while a segment is leaving.
 */
static __always_inline bool was_accepted(struct tcp_sock *tp)
{
	__u32 sent = READ(tp, bytes_sent) - READ(tp, bytes_retrans);

	return SK(tp, sk_max_ack_backlog) ||
	       READ(tp, snd_nxt) - sent == connection_id(tp, true).send;
}

/* Returns whether this end accepted the connection. Sure only while the socket is locked. */
static __noinline bool connection_identify(struct tcp_sock *tp, struct np_conn_id *id)
{
	bool accepted = was_accepted(tp);

	*id = connection_id(tp, accepted);
	return accepted;
}

static __always_inline void address_map_ipv4(__u8 address[16], __be32 ipv4)
{
	__u32 *words = (__u32 *)address;

	words[0] = words[1] = 0;
	words[2] = bpf_htonl(0xffff);
	words[3] = ipv4;
}

static __always_inline bool is_ipv4(const struct np_tuple *tuple)
{
	const __u32 *words = (const __u32 *)tuple->remote;

	return !(words[0] | words[1]) && words[2] == bpf_htonl(0xffff);
}

static __always_inline bool is_loopback(const struct np_tuple *tuple)
{
	const __u64 *local = (const __u64 *)tuple->local, *remote = (const __u64 *)tuple->remote;

	return (local[0] == remote[0] && local[1] == remote[1]) ||
	       (is_ipv4(tuple) && tuple->remote[12] == 127);
}

PROCEDURE tuple_read(struct tcp_sock *tp, struct np_tuple *tuple)
{
	struct sock_common *common = (void *)tp;

	tuple->local_port = local_port(tp);
	tuple->remote_port = remote_port(tp);
	if (SK(tp, __sk_common.skc_family) == AF_INET) {
		address_map_ipv4(tuple->local, SK(tp, __sk_common.skc_rcv_saddr));
		address_map_ipv4(tuple->remote, SK(tp, __sk_common.skc_daddr));
	} else if (bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(tuple->local, 16, &common->skc_v6_rcv_saddr);
		bpf_core_read(tuple->remote, 16, &common->skc_v6_daddr);
	}
	return 0;
}

VERIFIED_ONCE int ports_selected(__u32 local, __u32 remote)
{
	for (int i = 0; i < NP_PORTS && i < config.selects.port_count; i++)
		if (config.selects.ports[i] == local || config.selects.ports[i] == remote)
			return true;
	return false;
}

VERIFIED_ONCE int address_selected(__u64 first, __u64 second)
{
	const __u64 address[2] = { first, second };

	for (int i = 0; i < NP_PEERS && i < config.selects.peer_count; i++)
		if (np_pattern_matches(&config.selects.peers[i], address))
			return true;
	return false;
}

/* Either end, so that a local peer's timer is seen. User space drops that end's own records. */
static __noinline bool addresses_selected(struct tcp_sock *tp)
{
	struct np_tuple tuple __attribute__((aligned(8))) = {};
	const __u64 *local = (__u64 *)tuple.local, *remote = (__u64 *)tuple.remote;

	tuple_read(tp, &tuple);
	return address_selected(remote[0], remote[1]) || address_selected(local[0], local[1]);
}

static __always_inline bool socket_is_in_netns(struct tcp_sock *tp)
{
	struct net *net = config.netns ? SK(tp, __sk_common.skc_net.net) : NULL;

	return !config.netns || READ(net, ns.inum) == config.netns;
}

/* The part of the scope that the socket alone decides. */
static __always_inline bool socket_selected(struct tcp_sock *tp)
{
	return socket_is_in_netns(tp) &&
	       (!config.selects.port_count || ports_selected(local_port(tp), remote_port(tp))) &&
	       (!config.selects.peer_count || addresses_selected(tp));
}

static __always_inline bool is_connected(__u8 state)
{
	return state != TCP_CLOSE && state != TCP_LISTEN && state != TCP_SYN_SENT;
}

/* The other end, if it is on this host and a selected process has used it. */
static __always_inline struct socket_state *peer_find(struct np_conn_id id)
{
	struct np_conn_id key = id_of_peer(id);
	__u64 *address = config.kinds ? bpf_map_lookup_elem(&claims, &key) : NULL;

	return address ? table_get(*address) : NULL;
}

static __always_inline void unclaimed_report(struct np_conn_id id, __u8 by)
{
	struct np_hold_event *event = bpf_map_lookup_elem(&unclaimed, &id);

	if (!event)
		return;
	event->tuple.by_call = !(by & NP_BY_PID);
	COUNT(holds);
	COUNT_MANY(abandoned, event->hold.displaced);
	if (bpf_ringbuf_output(&events, event, sizeof(*event), 0))
		COUNT(lost_buffer);
	bpf_map_delete_elem(&unclaimed, &id);
}

/* Why a socket is to be added. */
enum need { NEED_HEALTHY, NEED_HOLD, NEED_BYSTANDERS_HOLD };

/*
 * A quarter of the table is kept for holds in scope, and bystanders get an eighth. Only a hold in
 * scope that finds no room is lost, and not where sentinels will find it.
 */
static __noinline struct socket_state *socket_add(struct tcp_sock *tp, __u64 address,
						  enum need need, __u8 by)
{
	struct socket_state *state;
	struct np_conn_id id;
	bool accepted;

	if (!socket_selected(tp) || is_subflow(tp))
		return NULL;
	accepted = connection_identify(tp, &id);
	if (need == NEED_BYSTANDERS_HOLD && peer_find(id))
		need = NEED_HOLD;
	if (need == NEED_BYSTANDERS_HOLD && bystander_count >= config.max_sockets / 8)
		return NULL;
	if (need == NEED_HEALTHY && table_is_crowded()) {
		COUNT(unfollowed);
		if (config.kinds & by & NP_BY_PID)
			unclaimed_report(id, by);
		return NULL;
	}
	state = table_reserve();
	if (!state) {
		COUNT_MANY(lost_table, need == NEED_HOLD && !config.has.sentinels);
		return NULL;
	}
	state->fixed.id = id;
	state->fixed.tuple.accepted = accepted;
	tuple_read(tp, &state->fixed.tuple);
	state->scope.bystander = need == NEED_BYSTANDERS_HOLD;
	state->writes.end_seq = READ(tp, write_seq);
	state->writes.unseen = !shared.spell.since_ns;
	state->fixed.first_segments_out = READ(tp, data_segs_out);
	state->fixed.first_segments_in = READ(tp, data_segs_in);
	state->snapshot.budget = FIRST_STEPS;
	return table_insert(address, state);
}

static __always_inline void socket_remove(__u64 address, struct socket_state *state)
{
	stream_close(address, &state->sender.hold);
	if (state->scope.claimed)
		bpf_map_delete_elem(&claims, &state->fixed.id);
	bystander_clear(state);
	table_remove(address);
}

/* Kept in our own entry, since the peer's goes when it closes. */
static __always_inline void peer_refresh(struct socket_state *state)
{
	struct socket_state *peer;

	if (state->scope.claimed == config.kinds)
		return;
	peer = peer_find(state->fixed.id);
	if (peer)
		state->scope.peer_claimed = peer->scope.claimed;
}

/* If -p selects either end, and the names select this one. */
static __always_inline bool end_is_selected(__u8 own, __u8 peer)
{
	return ((own | (peer & NP_BY_PID)) & config.kinds) == config.kinds;
}

static __always_inline bool ends_in_chain(__u8 own, __u8 peer)
{
	return config.has.calls && ((own | peer) & NP_CALLS_ON);
}

static __always_inline bool end_in_scope(__u8 own, __u8 peer)
{
	return end_is_selected(own, peer) || ends_in_chain(own, peer);
}

static __always_inline __u8 writer_selected(const struct socket_state *state)
{
	return (state->scope.claimed & ~NP_BY_NAME) | (state->writes.named ? NP_BY_NAME : 0);
}

static __always_inline void tuple_describe(struct np_tuple *tuple, const struct socket_state *state)
{
	*tuple = state->fixed.tuple;
	tuple->by_call = !end_is_selected(writer_selected(state), state->scope.peer_claimed);
}

static __always_inline bool hold_in_scope(const struct socket_state *state)
{
	return end_in_scope(writer_selected(state), state->scope.peer_claimed);
}

/* By the scope itself, and not as a peer. Only such an end may be changed. */
static __always_inline bool writer_is_named(const struct socket_state *state)
{
	return end_is_selected(writer_selected(state), 0);
}

/* An end is looked at if it or its peer is reported. */
static __always_inline bool end_in_sight(__u8 own, __u8 peer)
{
	return (((own | peer) & config.kinds) == config.kinds) || ends_in_chain(own, peer);
}

/* Lets the other end find this one, which brings in the stalls that were kept for a target. */
PROCEDURE claim_publish(struct socket_state *state, __u8 by)
{
	/* The other clients of a server that is called are not brought in. */
	if (by == NP_BY_CALL)
		return 0;
	if (bpf_map_update_elem(&claims, &state->fixed.id, &state->fixed.address, BPF_ANY))
		COUNT(lost_table);
	if (!(config.kinds & NP_BY_PID) || !(by & (NP_BY_PID | NP_CALLS_ON)))
		return 0;
	unclaimed_report(state->fixed.id, by);
	if (config.has.waits && open_waits)
		waits_claim(state->fixed.id.send, state->fixed.id.recv, by);
	return 0;
}

static __always_inline void socket_claim(struct socket_state *state, __u8 by)
{
	if (config.has.calls && (by & NP_BY_CALL) && !state->fixed.tuple.accepted)
		by |= NP_CALLS_ON;
	claim_publish(state, by);
	bystander_clear(state);
	state->scope.claimed |= by;
	state->scope.until_close = true;
}

/*
 * A hook that is not locked can read a sequence number and its counter on either side of another
 * CPU's update. So a locked one reads them again, and moves the claim if the id was wrong.
 */
PROCEDURE socket_reidentify(struct tcp_sock *tp, struct socket_state *state, bool accepted)
{
	struct np_conn_id id = connection_id(tp, accepted), old = state->fixed.id;

	state->fixed.tuple.accepted = accepted;
	state->fixed.id = id;
	if (state->scope.claimed && (id.send != old.send || id.recv != old.recv)) {
		bpf_map_delete_elem(&claims, &old);
		claim_publish(state, state->scope.claimed);
	}
	return 0;
}

/* Adds the socket for a process selected `by`, from a hook that may not be locked. */
static __always_inline struct socket_state *socket_enter(struct tcp_sock *tp, __u8 by,
							 enum need need)
{
	struct socket_state *state = socket_add(tp, address_of(tp), need, by);

	if (state && by)
		socket_claim(state, by);
	/* Not before the claim is made, or it could be left under the wrong id. */
	if (state)
		state->fixed.id_unsure = true;
	return state;
}

/* The entry of a socket that a process selected `by` is using; made if `needed` or selected. */
static __always_inline struct socket_state *socket_use(struct tcp_sock *tp, __u8 by, bool needed)
{
	struct socket_state *state = stream_settle(socket_find(address_of(tp)));

	if (state && (by & ~state->scope.claimed))
		socket_claim(state, by);
	if (state || !(by || needed) || !is_connected(tcp_state(tp)))
		return state;
	return socket_enter(tp, by,
			    !needed		  ? NEED_HEALTHY
			    : by || !config.kinds ? NEED_HOLD
						  : NEED_BYSTANDERS_HOLD);
}

/* A name can change between two writes, so what was read is trusted for one tick only. */
static __always_inline void writer_refresh(struct socket_state *state, __u8 by)
{
	__u64 task = bpf_get_current_pid_tgid();
	__u32 jiffies = bpf_jiffies64();

	state->writes.named = by & NP_BY_NAME;
	if (task == state->writes.task && jiffies == state->writes.jiffies)
		return;
	state->writes.task = task;
	state->writes.task_address = bpf_get_current_task();
	state->writes.jiffies = jiffies;
	process_read(&state->sender.hold.writer);
}

static __always_inline struct note *note_open(__u64 address)
{
	struct note blank = {};

	bpf_map_update_elem(&notes, &address, &blank, BPF_NOEXIST);
	return bpf_map_lookup_elem(&notes, &address);
}
