/*
 * What is kept of a socket, by who may write it.
 *
 * A hook is "locked" if it runs under the socket's lock: a segment, a push, a change of state. The
 * write hook is not, with tracepoints, so it may start a hold but only a locked hook reports one.
 *
 *                write: bytes are unsent,              locked: an ACK or a push
 *                or the scope selects the socket       leaves a short tail
 *   NOT IN TABLE -------------------------------> IDLE ------------------------> HOLDING
 *        ^                                        |  ^     write: the same        |  |
 *        |   locked: closed, or healthy again     |  |                            |  | write: the
 *        +----------------------------------------+  |   locked: the bytes left,  |  | test has
 *                                                    +----------------------------+  | stopped
 *                                                    |   or the test failed          v being true
 *                                                    +-------------------------- DEFERRED
 *                                                        locked: the next hook
 *
 * Any hook that finds the held bytes gone without having seen them go abandons the hold.
 */
#pragma once

#include "kernel/waiting.h"

/* Written by the hook that adds the socket. A locked hook may correct the id and the side. */
struct socket_fixed {
	__u64 address; /* 0 while the entry is free */
	__u32 index;
	__u32 first_segments_out;
	__u32 first_segments_in;
	struct np_conn_id id;
	struct np_tuple tuple;
	__u8 id_unsure; /* that hook may have been unlocked, and no segment has come since */
};

/* Written by any hook. A race only delays a flag. */
struct socket_scope {
	__u8 claimed;	   /* NP_BY_ flags of the processes that have used this end */
	__u8 peer_claimed; /* ...and the other end */
	__u8 until_close;  /* stays in the table even while healthy, unless the table is crowded */
	__u8 bystander;	   /* under -p: no target is known to use either end */
	__u8 seen_connecting;
};

/* Written by the write hook. */
struct socket_writes {
	__u64 task; /* the last writer, whose name was read at `jiffies` */
	__u64 task_address;
	__u64 calm_task; /* that may take the short way of state/calm.h */
	__u32 jiffies;
	__u32 end_seq;	      /* write_seq after the last write */
	__u32 call_bytes;     /* of the last call so far; 0 if it was not seen */
	__u32 previous_bytes; /* of the call before that */
	__u32 call_segments_in;
	__u32 copied_seq; /* at the last write that was counted */
	/* For --stack: those that left at once since the stall at this seq, and the most so far. */
	__u32 since_stall, longest_run, noted_stall;
	__u32 spell;  /* in which these were written */
	__u8 goes_on; /* the last call will push again */
	__u8 calm_by; /* how the scope selects `calm_task` */
	__u8 named;   /* --comm or --cgroup selects that writer */
	__u8 unheld;  /* writes in a row that left at once */
	__u8 unseen;  /* some may have been made before the write hook was attached */
	struct np_traffic traffic;
};

/* Written by the read hook. */
struct socket_reads {
	__u32 write_seq;	 /* at the last read */
	__u8 client_is_selected; /* of an accepted socket */
};

/* Written by the write hook and the read hook, in turn. */
struct socket_exchange {
	__u64 began_ns;
	__u64 answered_ns; /* 0 until the turn has changed */
	__u32 thread;	   /* that answered after waiting for this many stalls */
	__u32 stalls;
};

/* Written by the hook of arrivals. */
struct socket_arrivals {
	__u64 limited_us;      /* by the send buffer */
	__u32 limited_jiffies; /* counted up to here; the next is for the window */
	__u32 window_jiffies;
	__u64 write_ns; /* when a write that is still under way began, at this seq */
	__u64 gap_ns;	/* when the first segment that the peer lacks was sent, and its seq */
	__u32 write_seq, gap_seq;
};

/* Written as the diagram shows. `holding` is set last, and publishes the rest. */
struct socket_sender {
	__u8 holding;
	__u8 deferred_release; /* in DEFERRED: what ended the hold, at deferred_ns */
	__u8 is_plain;	       /* the agent's sentinels alone would see this hold as well */
	__u8 streaming;	       /* the hold's latest writes are in its struct stream */
	__u32 una;
	__u32 retransmits;
	__u64 fence; /* written only for the ordering that an exchange gives */
	__u64 deferred_ns;
	__u64 arrival_ns; /* the last segment that came during the hold */
	__u64 released_ns;
	struct task_mark writer, reader; /* as the hold began */
	struct np_hold hold;
};

/* Set by the locked hook that reports a stall, and cleared by the hook that follows it up. */
struct socket_stall {
	__u32 seq;
	__u32 end_seq;
	__u32 retransmits;
	__u32 segments_in;
	__u32 jiffies;
	__u16 earlier; /* stalls since the peer last sent data */
	__u8 has_stalled;
	__u8 awaits; /* NP_SEQUEL_ flags */
};

/* Written by the hooks of either end. A race loses one count. */
struct socket_pair {
	__u64 held_ns; /* in the present exchange */
	__u64 window_us;
	__u16 prompted; /* times that this end sent on a delayed ACK, and without waiting for one */
	__u16 unprompted;
	__u8 is_heard; /* of a client: a process on this host reads the other end */
	__u8 either_stalled;
};

/* The last ACK state that --explain saw. Written by locked hooks, but for the owner. */
struct snapshot {
	__u64 time_ns;
	struct np_ack_state ack;
	__u8 kind;
	__u8 hints;
	__u8 budget; /* steps still to report even if the ACK mode stays as it is */
	__u8 taken;
	__u32 pid;
	__u32 global_pid;
	__u32 sent_end;
	__u32 unused;
	char comm[NP_COMM_LEN];
};

struct socket_state {
	struct socket_fixed fixed;
	struct socket_scope scope;
	struct socket_stall stall;
	struct socket_pair pair;
	struct socket_reads reads;
	struct socket_exchange exchange;
	struct socket_arrivals arrivals;
	struct socket_writes writes;
	struct socket_sender sender;
	struct snapshot snapshot;
};
