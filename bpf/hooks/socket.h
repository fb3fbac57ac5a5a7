/* The hooks of a socket's life: its handshake, its options and its end. */
#pragma once

#include "features/explain.h"
#include "features/sentinel.h"
#include "features/waits.h"

static __always_inline bool option_matters(int level, int name)
{
	return HOOKS_ENABLED && level == IPPROTO_TCP &&
	       (name == TCP_QUICKACK || (config.has.trial && name == TCP_NODELAY));
}

struct option_call {
	struct sock *sk;
	const int *value;
	int name;
};

/* At the entry of any system call. Returns whether it sets an option that matters. A trial also
 * hears of one that is read. */
static __always_inline bool option_call_read(void *user_regs, long id, struct option_call *call)
{
	__u64 regs[SYSCALL_REGS];
	struct sock *sk;

	if ((id != SYSCALL_SETSOCKOPT && (!config.has.trial || id != SYSCALL_GETSOCKOPT)) ||
	    bpf_probe_read_kernel(regs, sizeof(regs), user_regs) ||
	    !option_matters((int)regs[REG_ARG1], (int)regs[REG_ARG2]))
		return false;
	sk = socket_of_descriptor(regs[REG_ARG0]);
	if (id != SYSCALL_SETSOCKOPT) {
		if ((int)regs[REG_ARG2] == TCP_NODELAY)
			offer_note_reading((__u64)sk);
		return false;
	}
	*call = (struct option_call){ sk, (const int *)regs[REG_SYSCALL3], (int)regs[REG_ARG2] };
	return BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP &&
	       BPF_CORE_READ(sk, sk_type) == SOCK_STREAM;
}

/* Returns the value for TCP_QUICKACK as 0 or 1, and otherwise -1. */
static __always_inline int option_note(__u64 address, int name, const int *user_value)
{
	struct note *note;
	int value;
	long unreadable = bpf_probe_read_user(&value, sizeof(value), user_value);

	if (config.has.trial && name == TCP_NODELAY)
		offer_note_option(address, value);
	if (unreadable || name != TCP_QUICKACK)
		return -1;
	note = note_open(address);
	if (note)
		note->quickack = value ? NP_RESUME_QUICKACK_ON : NP_RESUME_QUICKACK_OFF;
	return !!value;
}

/* Before setsockopt() takes effect. */
static __always_inline void on_option(struct tcp_sock *tp, int name, const int *user_value)
{
	struct step step = { .kind = NP_STEP_SEEN };
	struct socket_state *state;
	int value = option_note(address_of(tp), name, user_value);

	if (value < 0 || !config.has.explain)
		return;
	state = explain_use(tp, socket_use(tp, current_selected(), false));
	if (!state)
		return;
	snapshot_note_owner(&state->snapshot);
	explain_step(tp, state, &step);
	step = (struct step){ .kind = NP_STEP_OPTION, .quickack = value };
	explain_step(tp, state, &step);
}

/* Only the start of a handshake runs in the process that connects. */
VERIFIED_ONCE int connector_note(__u64 address)
{
	__u8 by = current_selected();
	struct note *note = by ? note_open(address) : NULL;

	if (!note)
		return 0;
	note->connector = by;
	note->connect_ns = bpf_ktime_get_ns();
	note->pid = current_pid();
	current_comm(note->comm);
	return 0;
}

/* The first data can be sent and read before the first write returns, and its hook runs. */
static __always_inline void handshake_end(struct tcp_sock *tp, int from)
{
	struct step step = { .kind = NP_STEP_SEEN };
	struct socket_state *state = NULL;
	__u64 address = address_of(tp);
	struct note *note =
		config.kinds && from == TCP_SYN_SENT ? bpf_map_lookup_elem(&notes, &address) : NULL;

	if (note && note->connector) {
		state = socket_enter(tp, note->connector, NEED_HEALTHY);
		if (state) {
			state->sender.hold.writer.pid = note->pid;
			__builtin_memcpy(state->sender.hold.writer.comm, note->comm, NP_COMM_LEN);
			state->scope.seen_connecting = true;
			call_announce(state);
		}
	}
	state = config.has.explain ? explain_adopt(tp, state) : NULL;
	if (state)
		explain_step(tp, state, &step);
}

/* Before the new state is stored. */
static __always_inline void on_state_change(void *sk, int from, int to)
{
	struct socket_state *state;
	struct tcp_sock *tp;

	if (!HOOKS_ENABLED)
		return;
	tp = config.has.waits || config.has.connects ? tcp_of(sk) : NULL;
	if (tp && is_tcp(tp)) {
		waits_state_change(tp, from, to);
		if (config.has.connects && to == TCP_SYN_SENT)
			connector_note(address_of(tp));
		else if (config.has.connects && to == TCP_ESTABLISHED)
			handshake_end(tp, from);
	}
	/* Only close() and shutdown() lead to the first two, so the current process is the
	 * socket's. */
	if (config.has.sentinels && (to == TCP_FIN_WAIT1 || to == TCP_LAST_ACK || to == TCP_CLOSE))
		sentinel_push(tcp_of(sk),
			      to == TCP_CLOSE ? NP_RELEASED_DISCARDED : NP_RELEASED_CLOSE);
	if (to != TCP_CLOSE && to != TCP_SYN_SENT && to != TCP_SYN_RECV)
		return;
	state = socket_find(address_of(sk));
	tp = state ? tcp_of(sk) : NULL;
	if (!tp)
		return;
	/* An entry at the address of a new connection is one whose end was missed. */
	if (state->sender.holding &&
	    (to != TCP_CLOSE || READ(tp, snd_nxt) != state->sender.hold.seq))
		hold_abandon(state);
	socket_finish(address_of(sk), NP_RELEASED_DISCARDED, bpf_ktime_get_ns());
}
