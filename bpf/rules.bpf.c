/*
 * The rules of `fix`: sets TCP_NODELAY as a connection is made. It is pinned on the root cgroup,
 * which every other inherits from and which nothing makes anew. It never runs for data.
 */
#define NP_KPROBE /* for its way of reading the kernel, which any kind of program may use */
#include "rules.h"
#include "kernel/waiting.h"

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
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, struct np_listener_key);
	__type(value, struct np_listener);
	__uint(max_entries, 8192);
} np_listeners SEC(".maps");

/* For each port, one more than the index of its first rule. */
const volatile __u8 first_rule[1 << 16] SEC(".rodata.ports") = {};

struct question {
	__u64 comm[2];
	__u64 remote[2];
	__u32 port, role;
};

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

VERIFIED_ONCE int rule_matches(__u32 index, const struct question *question)
{
	const struct np_rule *rule = bpf_map_lookup_elem(&np_rules, &index);

	if (!rule || !question || rule->ports[0] != question->port)
		return -1;
	if (!(rule->roles & question->role) || !np_pattern_matches(&rule->comms[0], question->comm))
		return false;
	for (int i = 0; i < NP_RULE_LIST && i < rule->peer_count; i++)
		if (np_pattern_matches(&rule->peers[i], question->remote))
			return true;
	return !rule->peer_count;
}

static __noinline bool rules_apply(struct bpf_sock_ops *ops, const struct question *question)
{
	__u32 first = first_rule_of(question->port) - 1, index = 0;
	int matches = false, on = 1;
	struct np_rule *rule;

	for (__u32 i = 0; i < NP_RULES && !matches; i++) {
		index = first + i;
		matches = rule_matches(index, question);
	}
	rule = matches > 0 ? bpf_map_lookup_elem(&np_rules, &index) : NULL;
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

static __always_inline void listener_key(struct bpf_sock_ops *ops, struct np_listener_key *key)
{
	*key = (struct np_listener_key){ bpf_get_netns_cookie(ops), .port = ops->local_port };
	ADDRESS_READ(ops, local, key->address);
	if (!key->address[3] && key->address[2] == bpf_htonl(0xffff))
		key->address[2] = 0;
}

/* On every port, or a rule that is added later could go by a listener that has since gone. */
static __always_inline void on_listen(struct bpf_sock_ops *ops)
{
	struct np_listener listener = { .socket = (__u64)ops->sk };
	struct np_listener_key key;

	listener_key(ops, &key);
	comm_read(bpf_get_current_task_btf()->group_leader, listener.comm);
	bpf_map_update_elem(&np_listeners, &key, &listener, BPF_ANY);
}

static __always_inline void on_connect(struct bpf_sock_ops *ops, __u16 port)
{
	struct question question = { .port = port, .role = NP_RULE_CLIENT };

	ADDRESS_READ(ops, remote, (__u32 *)question.remote);
	comm_read(bpf_get_current_task_btf()->group_leader, question.comm);
	rules_apply(ops, &question);
}

/* systemd, or a master process, can open a listener for another program, which then waits on it. */
static __always_inline void on_accept(struct bpf_sock_ops *ops, __u16 port)
{
	struct question question = { .port = port, .role = NP_RULE_SERVER };
	struct np_listener *listener;
	struct np_listener_key key;
	struct task_struct *waiter;

	ADDRESS_READ(ops, remote, (__u32 *)question.remote);
	listener_key(ops, &key);
	listener = bpf_map_lookup_elem(&np_listeners, &key);
	if (!listener) {
		__builtin_memset(key.address, 0, sizeof(key.address));
		listener = bpf_map_lookup_elem(&np_listeners, &key);
	}
	if (listener)
		__builtin_memcpy(question.comm, listener->comm, NP_COMM_LEN);
	if (rules_apply(ops, &question) || !listener || !listener->socket)
		return;
	waiter = sleeper_of(listener->socket);
	if (!waiter)
		return;
	comm_read(BPF_CORE_READ(waiter, group_leader), question.comm);
	if (rules_apply(ops, &question))
		__builtin_memcpy(listener->comm, question.comm, NP_COMM_LEN);
}

/* Any other result would throw away the replies of the cgroup's other programs. */
SEC("sockops") int np_rules_apply(struct bpf_sock_ops *ops)
{
	__u32 op = ops->op;
	__u16 port;

	if (op == BPF_SOCK_OPS_TCP_CONNECT_CB) {
		port = bpf_ntohl(ops->remote_port);
		if (first_rule_of(port))
			on_connect(ops, port);
	} else if (op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB) {
		port = ops->local_port;
		if (first_rule_of(port))
			on_accept(ops, port);
	} else if (op == BPF_SOCK_OPS_TCP_LISTEN_CB) {
		on_listen(ops);
	}
	return 1;
}
