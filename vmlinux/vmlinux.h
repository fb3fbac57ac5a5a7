/*
 * The kernel types and fields that the probes read. Only names and kinds matter: libbpf finds each
 * field's place in the running kernel's BTF. Name no type that some kernels lack: libbpf then looks
 * for it in the modules, which takes CAP_SYS_ADMIN.
 */
#ifndef NP_VMLINUX_H
#define NP_VMLINUX_H

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
	struct list_head *prev;
};

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	atomic_t refs;
} refcount_t;

struct timer_list {
	void *function;
};

struct ns_common {
	unsigned int inum;
};

struct netns_ipv4 {
	__u8 sysctl_tcp_autocorking;
	__u8 sysctl_tcp_pingpong_thresh;
};

struct net {
	struct ns_common ns;
	struct netns_ipv4 ipv4;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct in6_addr {
	__u8 bytes[16];
};

struct rtnl_link_ops {
	const char *kind;
};

struct net_device {
	struct rtnl_link_ops *rtnl_link_ops;
};

struct dst_entry {
	struct net_device *dev;
	unsigned long _metrics;
};

struct sk_buff {
	struct sock *sk;
	__u64 skb_mstamp_ns;
	char cb[48];
	struct list_head tcp_tsorted_anchor;
	unsigned int len;
	unsigned int truesize;
	__u16 transport_header;
	unsigned char *head;
	unsigned char *data;
};

struct tcp_skb_cb {
	__u32 seq;
	__u32 end_seq;
	__u8 tcp_flags;
	__u8 ip_dsfield;
	__u32 ack_seq;
};

struct sk_buff_head {
	struct sk_buff *prev;
	__u32 qlen;
};

struct sock_common {
	__be32 skc_daddr;
	__be32 skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	possible_net_t skc_net;
	struct in6_addr skc_v6_daddr;
	struct in6_addr skc_v6_rcv_saddr;
};

typedef struct {
	int owned;
} socket_lock_t;

struct wait_queue_head {
	struct list_head head;
};

struct wait_queue_entry {
	void *private;
	struct list_head entry;
};

struct poll_wqueues {
	struct task_struct *polling_task;
	int inline_index;
};

struct eventpoll {
	struct wait_queue_head wq;
};

struct epitem {
	struct eventpoll *ep;
};

struct eppoll_entry {
	struct epitem *base;
	struct wait_queue_entry wait;
	struct wait_queue_head *whead;
};

struct sock_cgroup_data {
	struct cgroup *cgroup;
	__u64 val; /* before 5.15 */
};

struct socket_wq {
	struct wait_queue_head wait;
};

struct sock {
	struct sock_common __sk_common;
	socket_lock_t sk_lock;
	struct {
		atomic_t rmem_alloc;
	} sk_backlog;
	int sk_rcvbuf;
	int sk_rcvlowat;
	int sk_sndbuf;
	int sk_wmem_queued;
	__u8 sk_userlocks : 4;
	struct socket_wq *sk_wq;
	struct socket *sk_socket;
	struct dst_entry *sk_dst_cache;
	refcount_t sk_wmem_alloc;
	unsigned long sk_tsq_flags;
	struct sk_buff_head sk_write_queue;
	__u32 sk_pacing_status;
	__u16 sk_type;
	__u16 sk_protocol;
	__u32 sk_ack_backlog;
	__u32 sk_max_ack_backlog;
	atomic_t sk_drops;
	struct sock_cgroup_data sk_cgrp_data;
	struct timer_list tcp_retransmit_timer;
	struct pid *sk_peer_pid;
	int sk_err;
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	refcount_t refcnt;
	int len;
	struct sockaddr_un name[1];
};

struct unix_sock {
	struct unix_address *addr;
};

struct inet_sock {
	__be16 inet_sport;
};

struct inet_connection_sock {
	unsigned long icsk_timeout;
	struct timer_list icsk_retransmit_timer;
	struct timer_list icsk_delack_timer;
	__u8 icsk_pending;
	__u8 icsk_retransmits;
	__u32 icsk_rto;
	__u8 icsk_ca_state : 5;
	struct {
		__u8 pending;
		__u8 quick;
		__u8 pingpong;
		__u32 ato : 8;
		__u32 dst_quick_ack : 1;
		unsigned long timeout;
		__u32 lrcvtime;
	} icsk_ack;
	__u32 icsk_user_timeout;
};

struct minmax_sample {
	__u32 v;
};

struct minmax {
	struct minmax_sample s[3];
};

struct tcp_options_received {
	__u32 rcv_tsecr;
	__u16 sack_ok : 3;
	__u16 snd_wscale : 4;
};

struct tcp_sock {
	__u16 tcp_header_len;
	__u16 gso_segs;
	__u64 bytes_received;
	__u32 data_segs_in;
	__u32 rcv_nxt;
	__u32 copied_seq;
	__u32 rcv_wup;
	__u32 lsndtime;
	__u32 rcv_tstamp;
	__u32 chrono_start;
	__u32 chrono_stat[3];
	__u8 chrono_type : 2;
	__u32 dsack_dups;
	__u32 snd_nxt;
	__u32 data_segs_out;
	__u64 bytes_sent;
	__u64 bytes_acked;
	__u32 snd_una;
	__u32 snd_sml;
	__u32 snd_wnd;
	__u32 mss_cache;
	__u8 compressed_ack;
	__u8 nonagle : 4;
	__u64 tcp_wstamp_ns;
	__u64 tcp_clock_cache;
	__u64 tcp_mstamp;
	__u64 first_tx_mstamp;
	struct minmax rtt_min;
	__u32 packets_out;
	__u32 retrans_out;
	__u8 ecn_flags;
	__u32 snd_up;
	struct tcp_options_received rx_opt;
	__u32 snd_cwnd;
	__u32 rcv_wnd;
	__u32 write_seq;
	__u32 pushed_seq;
	__u32 lost_out;
	__u32 sacked_out;
	struct list_head tsorted_sent_queue;
	__u64 bytes_retrans;
	__u32 total_retrans;
	_Bool is_mptcp;
};

typedef void (*btf_trace_tcp_retransmit_skb)(void *, struct sock *, struct sk_buff *, int error);

struct socket {
	unsigned long flags;
	struct file *file;
	struct sock *sk;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct inode {
	unsigned long i_ino;
};

struct file {
	unsigned int f_flags;
	struct inode *f_inode;
	struct path f_path;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value;
	} uw; /* arm64 */
};

struct mm_struct {
	unsigned long start_code;
	unsigned long start_stack;
	struct file *exe_file;
};

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct pid {
	unsigned int level;
	struct hlist_head tasks[1];
	struct upid numbers[1];
};

struct sched_entity {
	__u64 sum_exec_runtime;
};

struct task_struct {
	unsigned int __state;
	long state; /* before 5.14 */
	struct sched_entity se;
	unsigned long nvcsw;
	struct thread_struct thread;
	void *stack;
	struct mm_struct *mm;
	struct task_struct *group_leader;
	int pid, tgid;
	struct pid *thread_pid;
	struct hlist_node pid_links[1];
	char comm[16];
	struct files_struct *files;
	struct css_set *cgroups;
};

#pragma clang attribute pop

enum cgroup_subsys_id { pids_cgrp_id };

#endif
