/*
 * How to read the kernel from each back end and architecture, and the fields that differ between
 * versions, each with its reason.
 *
 * A back end defines one of NP_FENTRY, NP_KPROBE and NP_TRACEPOINT before it includes anything.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "control.h"
#include "vmlinux.h"

/* Macros of the kernel, which BTF does not carry. */
#define AF_UNIX 1
#define AF_INET 2
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
#define TCP_NODELAY 1
#define TCP_QUICKACK 12
#define MSG_MORE 0x8000
#define NAGLE_OFF 1
#define NAGLE_CORK 2
#define NAGLE_PUSH 4
#define ACK_SCHED 1
#define ACK_TIMER 2
#define ACK_PUSHED 4
#define TIME_PROBE0 3
#define TIME_LOSS_PROBE 5
#define PUSH_LOSS_PROBE 2
#define TSQ_THROTTLED 1
#define PACING_NEEDED 1
#define CA_RECOVERY 3
#define CHRONO_RWND_LIMITED 2
#define ECN_DEMAND_CWR 4
#define ECN_SEEN 8
#define RTAX_QUICKACK 15
#define SOCK_SNDBUF_LOCK 1
#define SOCK_NOSPACE 4
#define TH_FIN 1
#define TH_SYN 2
#define TH_RST 4
#define TH_ACK 16
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum tcp_state {
	TCP_ESTABLISHED = 1,
	TCP_SYN_SENT,
	TCP_SYN_RECV,
	TCP_FIN_WAIT1,
	TCP_FIN_WAIT2,
	TCP_TIME_WAIT,
	TCP_CLOSE,
	TCP_CLOSE_WAIT,
	TCP_LAST_ACK,
	TCP_LISTEN,
	TCP_CLOSING,
};

/* The wire format, which no kernel changes. */
struct tcp_header {
	__be16 source;
	__be16 dest;
	__be32 seq;
	__be32 ack;
	__u8 offset;
	__u8 flags;
	__be16 window;
};

/* Saved registers as an array of words: their order is ABI, while the fields' names are not. */
#if defined(__TARGET_ARCH_x86)
enum { REG_ARG0 = 14, REG_ARG1 = 13, REG_ARG2 = 12, REG_ARG3 = 11, REG_SYSCALL3 = 7, REG_SP = 19 };
#define RETURN_ADDRESS_BYTES 8 /* on the stack at a function's entry, gone at its return */
#define DWARF_SP 7
#define SYSCALL_REGS 15
#define SYSCALL_SETSOCKOPT 54
#define SYSCALL_GETSOCKOPT 55
#define SYSCALL_SENDFILE 40
#define REG_SYSCALL_NUMBER 15
#elif defined(__TARGET_ARCH_arm64)
enum { REG_ARG0, REG_ARG1, REG_ARG2, REG_ARG3, REG_SYSCALL3 = 3, REG_SP = 31 };
#define RETURN_ADDRESS_BYTES 0
#define DWARF_SP 31
#define SYSCALL_REGS 4
#define SYSCALL_SETSOCKOPT 208
#define SYSCALL_GETSOCKOPT 209
#define SYSCALL_SENDFILE 71
#define REG_SYSCALL_NUMBER 8
#else
#error "only x86-64 and arm64 are supported"
#endif

/*
 * READ takes a field through a pointer that came from tcp_of(), and PEEK through any address. A
 * direct load is several times cheaper than the helper, so each back end uses one where it may.
 */
#if defined(NP_TRACEPOINT)
/* This cast (6.2) is older than the tracepoint that the back end needs anyway (6.3). */
extern void *bpf_rdonly_cast(const void *object, __u32 type_id) __ksym;
#define TYPED(type, address)                                                                       \
	((struct type *)bpf_rdonly_cast((const void *)(address),                                   \
					bpf_core_type_id_kernel(struct type)))
#define PEEK(type, address, field) (TYPED(type, address)->field)
#define tcp_of(sk) TYPED(tcp_sock, sk)
#define FUNCTION_PROBES false
#else
#define PEEK(type, address, field) BPF_CORE_READ((struct type *)(address), field)
#define FUNCTION_PROBES true
#endif

/*
 * How a back end sees a release, whatever it is asked to do. fentry sees the Nagle test return.
 * A return kprobe there would double the cost of a trace, so the others see the segment leave.
 */
#if defined(NP_FENTRY)
#define SEES_PUSHES true
#define tcp_of(sk) bpf_skc_to_tcp_sock((void *)(sk))
#define TRACEPOINT(name) SEC("tp_btf/" #name)
#define SKB(skb, field) ((skb)->field)
#define SKB_CB(skb, field) (((struct tcp_skb_cb *)(skb)->cb)->field)
#else
#define SEES_PUSHES false
#define SKB(skb, field) PEEK(sk_buff, skb, field)
#define SKB_CB(skb, field)                                                                         \
	PEEK(tcp_skb_cb, address_of(skb) + bpf_core_field_offset(struct sk_buff, cb), field)
#define TRACEPOINT(name) SEC("raw_tp/" #name)
#endif

#if defined(NP_KPROBE)
#define tcp_of(sk) ((struct tcp_sock *)(sk))
#define READ(pointer, field) BPF_CORE_READ(pointer, field)
#define READ_BITS(pointer, field) BPF_CORE_READ_BITFIELD_PROBED(pointer, field)
#else
#define READ(pointer, field) ((pointer)->field)
/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf covers every possible size */
#define READ_BITS(pointer, field) BPF_CORE_READ_BITFIELD(pointer, field)
#endif

#define SK(tp, field) READ((struct sock *)(tp), field)
#define ICSK(tp, field) READ((struct inet_connection_sock *)(tp), field)
#define ICSK_BITS(tp, field) READ_BITS((struct inet_connection_sock *)(tp), field)

/* The benchmark's floor: the same hooks, doing nothing. */
#ifdef NP_EMPTY_HOOKS
#define HOOKS_ENABLED (!config.tick_us)
#else
#define HOOKS_ENABLED true
#endif

/* Every socket in scope has an entry, healthy or not. */
#define FOLLOWS_ALL (config.has.explain || config.has.trial)

/* Verified once for a program, not once for each path to it. Linux 5.10 takes only numbers. */
#define VERIFIED_ONCE __attribute__((noinline))

/*
 * A function without a result. It returns 0 all the same, and `used` keeps the compiler from taking
 * that away: the verifier refuses one that happens to leave a stack address in the result register.
 */
#define PROCEDURE static __attribute__((noinline, used)) int

const volatile struct np_config config SEC(".rodata.config") = {};
struct np_shared shared SEC(".data") = {};

static __always_inline bool is_between_spells(void)
{
	return config.has.sentinels && !shared.spell.since_ns;
}

/* The verifier allows no multiplying of pointers; a subtraction makes this one a number. */
static __always_inline __u64 address_of(const void *pointer)
{
#ifdef NP_KPROBE
	return (__u64)pointer;
#else
	__u64 address;

	asm volatile("%0 = %1; %0 = -%0; %0 = -%0" : "=r"(address) : "r"(pointer));
	return address;
#endif
}

static __always_inline __u64 address_hash(__u64 address, int bits)
{
	return address * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

/* Never 0, which stands for "never", and never in the future. */
static __always_inline __u32 jiffies_stamp(void)
{
	return ((__u32)bpf_jiffies64() - 1) | 1;
}

static __always_inline __u64 jiffies_ns(__u32 count)
{
	return NS((__u64)count * config.tick_us);
}

/* Within the last second. */
static __always_inline bool is_recent(__u32 stamp)
{
	return stamp && (__u32)bpf_jiffies64() - stamp < config.hz;
}

static __always_inline __u8 tcp_state(struct tcp_sock *tp)
{
	return SK(tp, __sk_common.skc_state);
}

/* Needs no cast to a TCP socket, which costs fentry a call. */
static __always_inline bool has_unsent(void *sk)
{
	return SK(sk, sk_write_queue.qlen);
}

/* Some tracepoints fire for every protocol, and a raw socket can have TCP's number. */
static __always_inline bool is_tcp(struct tcp_sock *tp)
{
	return SK(tp, sk_protocol) == IPPROTO_TCP && SK(tp, sk_type) == SOCK_STREAM;
}

/* The field exists only with CONFIG_MPTCP. */
static __always_inline bool is_subflow(struct tcp_sock *tp)
{
	return bpf_core_field_exists(tp->is_mptcp) && READ(tp, is_mptcp);
}

static __always_inline __u32 min_rtt_us(struct tcp_sock *tp)
{
	__u32 rtt = READ(tp, rtt_min.s[0].v);

	return rtt == ~0U ? 0 : rtt;
}

/* Set for each namespace since 6.7; before that a constant, 1 or 3, that only a trial shows. */
static __always_inline __u32 pingpong_threshold(struct tcp_sock *tp)
{
	struct net *net = SK(tp, __sk_common.skc_net.net);

	if (bpf_core_field_exists(net->ipv4.sysctl_tcp_pingpong_thresh))
		return READ(net, ipv4.sysctl_tcp_pingpong_thresh);
	return shared.calibration.pingpong_threshold;
}

/* An int before 5.13 and a byte since, which the read of a bit field copes with. */
static __always_inline bool autocorking_is_on(struct tcp_sock *tp)
{
	struct net *net = SK(tp, __sk_common.skc_net.net);

	return READ_BITS(net, ipv4.sysctl_tcp_autocorking);
}

/* Newer kernels cache the route's metric in the socket. */
static __always_inline bool route_has_quickack(struct tcp_sock *tp)
{
	struct inet_connection_sock *icsk = (void *)tp;
	struct dst_entry *route;
	__u32 *metrics, value = 0;

	if (bpf_core_field_exists(icsk->icsk_ack.dst_quick_ack))
		return ICSK_BITS(tp, icsk_ack.dst_quick_ack);
	route = SK(tp, sk_dst_cache);
	if (!route)
		return false;
	metrics = (__u32 *)(BPF_CORE_READ(route, _metrics) & ~3UL);
	bpf_probe_read_kernel(&value, sizeof(value), metrics + RTAX_QUICKACK - 1);
	return value;
}

/* A TUN or TAP device has a process at its other end. */
static __always_inline bool route_is_tunnel(__u64 address)
{
	__u32 kind = 0;

	bpf_probe_read_kernel(
		&kind, sizeof(kind),
		BPF_CORE_READ((struct sock *)address, sk_dst_cache, dev, rtnl_link_ops, kind));
	return kind == bpf_htonl('t' << 24 | 'u' << 16 | 'n' << 8);
}

/* Up to 6.14 the deadline has a field of its own, and the timer can fire ahead of it. */
static __always_inline bool ack_deadline_passed(struct tcp_sock *tp)
{
	struct inet_connection_sock *icsk = (void *)tp;

	if (!bpf_core_field_exists(icsk->icsk_ack.timeout))
		return true;
	return (__s64)(bpf_jiffies64() - ICSK(tp, icsk_ack.timeout)) >= 0;
}

/* The timer of retransmissions and probes, which newer kernels keep in struct sock. */
static __always_inline __u64 write_timer_offset(void)
{
	if (bpf_core_field_exists(((struct sock *)0)->tcp_retransmit_timer))
		return bpf_core_field_offset(struct sock, tcp_retransmit_timer);
	return bpf_core_field_offset(struct inet_connection_sock, icsk_retransmit_timer);
}

/* As with the ACK's deadline. */
static __always_inline bool write_deadline_passed(struct tcp_sock *tp)
{
	struct inet_connection_sock *icsk = (void *)tp;

	if (!bpf_core_field_exists(icsk->icsk_timeout))
		return true;
	return (__s64)(bpf_jiffies64() - ICSK(tp, icsk_timeout)) >= 0;
}

/* The v2 cgroup that made the socket. Before 5.15, net_cls can have taken the pointer's place. */
static __always_inline struct cgroup *socket_cgroup(__u64 address)
{
	struct sock *sk = (void *)address;
	__u64 word;

	if (bpf_core_field_exists(sk->sk_cgrp_data.cgroup))
		return BPF_CORE_READ(sk, sk_cgrp_data.cgroup);
	if (!bpf_core_field_exists(sk->sk_cgrp_data.val))
		return NULL;
	word = BPF_CORE_READ(sk, sk_cgrp_data.val);
	return word & 3 ? NULL : (struct cgroup *)word;
}

/* The pids controller's cgroup, where that controller is built in and mounted as v1. */
static __always_inline struct cgroup *cgroup_v1_of(struct css_set *set)
{
	struct cgroup_subsys_state *css = NULL;
	struct cgroup *cgroup;

	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
		return NULL;
	bpf_probe_read_kernel(&css, sizeof(void *),
			      (void **)&set->subsys +
				      bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id));
	cgroup = BPF_CORE_READ(css, cgroup);
	return BPF_CORE_READ(cgroup, root, hierarchy_id) ? cgroup : NULL;
}

/* Through the css, since the directory node's own `parent` was renamed in 6.15. */
static __always_inline struct cgroup *cgroup_parent(struct cgroup *cgroup)
{
	return BPF_CORE_READ(cgroup, self.parent, cgroup);
}
