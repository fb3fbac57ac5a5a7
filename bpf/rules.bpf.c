/*
 * The rules of `fix`: sets TCP_NODELAY as a connection is made. It is attached to the root cgroup,
 * which every other inherits from and which nothing makes anew. It never runs for data.
 */
#define NP_KPROBE /* for its way of reading the kernel, which any kind of program may use */
#include "rules.h"
#include "kernel/waiting.h"

#define MOST_LEVELS 12
#define ID_DIGITS 64
#define USER_MANAGER 0x4072657375 /* "user@", as the start of a word */

char program_license[] SEC("license") = "GPL";

/* Those of one port stand together. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct np_rule);
	__uint(max_entries, NP_RULES);
} np_rules SEC(".maps");

/* A connection is accepted in a softirq, where the current process is a bystander. */
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
	__type(key, int);
	__type(value, struct np_listener);
} np_listeners SEC(".maps");

/* For each port, one more than the index of its first rule. */
const volatile __u8 first_rule[1 << 16] SEC(".rodata.ports") = {};

const volatile __u32 host_netns SEC(".rodata.ports") = 0;
const volatile __u32 has_named_server SEC(".rodata.ports") = 0;

struct np_question asked SEC(".bss") = {};

/* The context may be read only at fixed places, so no load may serve both families. */
#define ADDRESS_READ(ops, end, words)                                                              \
	do {                                                                                       \
		__u32 ipv4_ = (ops)->end##_ip4;                                                    \
		barrier_var(ipv4_);                                                                \
		_Pragma("unroll") for (int i_ = 0; i_ < 4; i_++)(words)[i_] =                      \
			*(volatile __u32 *)&(ops)->end##_ip6[i_];                                  \
		if ((ops)->family == AF_INET) {                                                    \
			(words)[0] = (words)[1] = 0;                                               \
			(words)[2] = bpf_htonl(0xffff);                                            \
			(words)[3] = ipv4_;                                                        \
		}                                                                                  \
	} while (0)

/* The verifier knows no bounds for a number whose bytes were swapped. */
static __always_inline __u32 first_rule_of(__u64 port)
{
	barrier_var(port);
	return first_rule[port & 0xffff];
}

static __always_inline bool ends_in(const char *name, long size, const char suffix[7])
{
	__u64 end = 0, wanted = 0;

	__builtin_memcpy(&wanted, suffix, 7);
	bpf_probe_read_kernel(&end, 7, name + size - 7);
	return end == wanted;
}

enum { OTHER_NAME, ITS_NAME, HOLDS_UNITS };

/* src/workload/path.c has the forms of these names. */
VERIFIED_ONCE int name_judge(__u32 index, __u64 address)
{
	const struct np_rule *rule = bpf_map_lookup_elem(&np_rules, &index);
	const char *name = (const char *)address;
	__u64 words[NP_PLACE_WORDS] = {}, differs = 0;
	long size = bpf_probe_read_kernel_str(words, sizeof(words), name);

	if (!rule)
		return OTHER_NAME;
	if (rule->place == NP_IN_CONTAINER) {
		size -= ID_DIGITS + (ends_in(name, size, ".scope") ? 7 : 1);
		return size >= 0 && !bpf_probe_read_kernel(words, 16, name + size) &&
		       np_pattern_matches(&rule->container, words);
	}
#pragma unroll
	for (int i = 0; i < NP_PLACE_WORDS; i++)
		differs |= words[i] ^ rule->in[i];
	if (!differs)
		return ITS_NAME;
	return ends_in(name, size, ".slice") || (words[0] & 0xffffffffff) == USER_MANAGER
		       ? HOLDS_UNITS
		       : OTHER_NAME;
}

/* By the cgroup that the socket was made in. A unit of that name inside a container is another. */
VERIFIED_ONCE int is_in_cgroup(__u32 index, __u64 socket, int is_unit)
{
	struct cgroup *cgroup = socket_cgroup(socket);
	int level = BPF_CORE_READ(cgroup, level), is_in = false;

	for (int i = 0; i < MOST_LEVELS && i < level; i++) {
		int kind = name_judge(index, (__u64)BPF_CORE_READ(cgroup, kn, name));

		is_in = kind == ITS_NAME || (is_in && (!is_unit || kind == HOLDS_UNITS));
		if (i + 1 < level)
			cgroup = cgroup_parent(cgroup);
	}
	return is_in;
}

VERIFIED_ONCE int peer_matches(__u32 index, const struct np_question *question)
{
	const struct np_rule *rule = bpf_map_lookup_elem(&np_rules, &index);

	for (int i = 0; rule && question && i < NP_RULE_LIST && i < rule->peer_count; i++)
		if (np_pattern_matches(&rule->peers[i], question->remote))
			return true;
	return false;
}

/* Returns -1 past the last rule of the port. */
VERIFIED_ONCE int rule_matches(__u32 index, const struct np_question *question)
{
	const struct np_rule *rule = bpf_map_lookup_elem(&np_rules, &index);
	struct sock *sk;

	if (!rule || !question || rule->port != question->port)
		return -1;
	sk = (void *)question->socket;
	if (!(rule->roles & question->role) ||
	    !(question->any_name || np_pattern_matches(&rule->comm, question->comm) ||
	      (question->listener &&
	       question->listener == rule->adopted[question->family == AF_INET])) ||
	    (rule->peer_count && !question->any_peer && !peer_matches(index, question)))
		return false;
	if (rule->place == NP_IN_HOST)
		return BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum) == host_netns;
	return !rule->place || is_in_cgroup(index, (__u64)sk, rule->place == NP_IN_UNIT);
}

/* Returns the index of the first that matches, or -1. */
VERIFIED_ONCE int rule_find(const struct np_question *question)
{
	__u32 first = question ? first_rule_of(question->port) : 0;

	for (__u32 i = 0; first && i < NP_RULES; i++) {
		int matches = rule_matches(first - 1 + i, question);

		if (matches)
			return matches > 0 ? (int)(first - 1 + i) : -1;
	}
	return -1;
}

static __noinline struct np_rule *rules_apply(struct bpf_sock_ops *ops,
					      const struct np_question *question)
{
	int index = rule_find(question), on = 1;
	struct np_rule *rule = bpf_map_lookup_elem(&np_rules, &index);

	if (rule && !bpf_setsockopt(ops, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		__sync_fetch_and_add(&rule->changed, 1);
	return rule;
}

/* A name can have bytes of an earlier one after its end. */
static __always_inline void comm_read(const struct task_struct *leader, __u64 comm[2])
{
	comm[0] = comm[1] = 0;
	bpf_core_read_str(comm, NP_COMM_LEN, &leader->comm);
}

static __always_inline struct np_listener *listener_of(struct bpf_sock_ops *ops, __u64 flags)
{
	struct bpf_sock *sk = ops->sk;

	return has_named_server && sk ? bpf_sk_storage_get(&np_listeners, sk, NULL, flags) : NULL;
}

static __always_inline void on_listen(struct bpf_sock_ops *ops)
{
	struct np_listener *listener = listener_of(ops, BPF_SK_STORAGE_GET_F_CREATE);

	if (!listener)
		return;
	listener->socket = (__u64)ops->sk;
	listener->id = bpf_ktime_get_ns();
	comm_read(bpf_get_current_task_btf()->group_leader, listener->comm);
}

/* systemd, or a master process, can open a listener for another program, which then waits on it. */
static __always_inline void on_accept(struct bpf_sock_ops *ops, struct np_question *question)
{
	const struct np_listener *listener = listener_of(ops, 0);
	struct task_struct *waiter;
	struct np_rule *rule;

	if (listener) {
		__builtin_memcpy(question->comm, listener->comm, NP_COMM_LEN);
		question->listener = listener->id;
	}
	if (rules_apply(ops, question) || !listener || !(waiter = sleeper_of(listener->socket)))
		return;
	comm_read(BPF_CORE_READ(waiter, group_leader), question->comm);
	rule = rules_apply(ops, question);
	if (rule)
		rule->adopted[question->family == AF_INET] = question->listener;
}

static __noinline int on_connection(struct bpf_sock_ops *ops, __u32 port, __u32 role)
{
	struct np_question question = { .port = port, .role = role, .family = ops->family };

	question.socket = (__u64)ops->sk;
	ADDRESS_READ(ops, remote, (__u32 *)question.remote);
	if (role == NP_RULE_SERVER) {
		on_accept(ops, &question);
	} else {
		comm_read(bpf_get_current_task_btf()->group_leader, question.comm);
		rules_apply(ops, &question);
	}
	return 1;
}

/* Any other result would throw away the replies of the cgroup's other programs. */
SEC("sockops") int np_rules_apply(struct bpf_sock_ops *ops)
{
	__u32 op = ops->op;
	__u16 port;

	if (op == BPF_SOCK_OPS_TCP_CONNECT_CB) {
		port = bpf_ntohl(ops->remote_port);
		if (first_rule_of(port))
			on_connection(ops, port, NP_RULE_CLIENT);
	} else if (op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB) {
		port = ops->local_port;
		if (first_rule_of(port))
			on_connection(ops, port, NP_RULE_SERVER);
	} else if (op == BPF_SOCK_OPS_TCP_LISTEN_CB && first_rule_of(ops->local_port)) {
		on_listen(ops);
	}
	return 1;
}

/*
 * Never attached: holds `asked` against the rules for a socket that is open already, and that the
 * caller has a descriptor for. Only a listener and what it accepted have a backlog.
 */
SEC("raw_tp") int BPF_PROG(np_rules_ask, int descriptor)
{
	struct sock *sk = socket_of_descriptor(descriptor);
	bool serves = BPF_CORE_READ(sk, sk_max_ack_backlog) ||
		      BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_LISTEN;

	asked.socket = (__u64)sk;
	asked.role = serves ? NP_RULE_SERVER : NP_RULE_CLIENT;
	asked.port = serves ? BPF_CORE_READ(sk, __sk_common.skc_num)
			    : bpf_ntohs(BPF_CORE_READ(sk, __sk_common.skc_dport));
	return rule_find(&asked);
}
