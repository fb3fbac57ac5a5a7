/* The facts that the kernel side hands to user space. Fixed-width, and defined only here. */
#pragma once

#include <linux/types.h>

#include "timing.h"

#define NP_COMM_LEN 16
#define NP_UNIX_PATH_LEN 108
#define NP_HELD_WRITES 4
#define NP_TRAFFIC_WRITES 500 /* fewer on a socket are no stream */
#define NP_CGROUP_DEPTH 10
#define NP_CGROUP_NAME_LEN 160
#define NP_STACK_BYTES 32768
#define NP_WINDOW_BYTES 8192 /* of a note of the stack, which has one such part or two */
#define NP_STACK_REGS 33
#define NP_SCRIPT_FRAMES 32

enum np_event_type {
	NP_EVENT_HOLD,
	NP_EVENT_RESUME,
	NP_EVENT_READER,
	NP_EVENT_SEQUEL,
	NP_EVENT_STEP,
	NP_EVENT_TRAFFIC,
	NP_EVENT_CGROUP,
	NP_EVENT_STACK,
	NP_EVENT_EXEC, /* of what may be an interpreter; a bare header, with the PID as `seq` */
	NP_EVENT_EXCHANGE,
	NP_EVENT_HINT, /* a bare header: a sentinel saw what may have been a stall */
	NP_EVENT_HOP,
	NP_EVENT_WAIT,
	NP_EVENT_UNIX_HOP,
	NP_EVENT_SHARED, /* a bare header: the callee whose PID is `seq` has other clients too */
};

enum np_held_by {
	NP_HELD_NONE,
	NP_HELD_NAGLE,
	NP_HELD_CORK,
	NP_HELD_MSG_MORE,
	NP_HELD_AUTOCORK,
	NP_HELD_COUNT,
};

enum np_released_by {
	NP_RELEASED_NONE, /* still held when the trace ended */
	NP_RELEASED_ACK,
	NP_RELEASED_FULL_SEGMENT,
	NP_RELEASED_PUSH,
	NP_RELEASED_NODELAY,
	NP_RELEASED_UNCORK,
	NP_RELEASED_CLOSE,
	NP_RELEASED_TIMER,
	NP_RELEASED_DISCARDED,
	NP_RELEASED_COUNT,
};

/*
 * The first sequence number of each direction. The other end has the same two, swapped, whatever
 * NAT did to the addresses and whichever network namespace it is in.
 */
struct np_conn_id {
	__u32 send;
	__u32 recv;
};

/* The same connection, as its other end names it. */
static inline struct np_conn_id id_of_peer(struct np_conn_id id)
{
	return (struct np_conn_id){ .send = id.recv, .recv = id.send };
}

static inline int seq_after(__u32 a, __u32 b)
{
	return (__s32)(a - b) > 0;
}

struct np_header {
	__u64 time_ns; /* CLOCK_MONOTONIC */
	struct np_conn_id id;
	__u32 type;
	__u32 seq;
};

struct np_tuple {
	__u8 local[16]; /* IPv4 is mapped into IPv6 */
	__u8 remote[16];
	__u16 local_port; /* host order */
	__u16 remote_port;
	__u16 accepted;
	__u16 by_call; /* in scope only as a link in a chain of calls */
};

enum np_hierarchy { NP_CGROUP_V2, NP_CGROUP_V1, NP_HIERARCHIES };

struct np_process {
	__u32 pid; /* 0 when outside the tracer's PID namespace */
	__u32 tid;
	__u32 cgroup[NP_HIERARCHIES]; /* 0 for the root or none; named by NP_EVENT_CGROUP */
	char comm[NP_COMM_LEN];	      /* of the process, not the thread */
	char exe[NP_COMM_LEN];	      /* the start of the executable's file name */
	char thread[NP_COMM_LEN];
};

struct np_ack_state {
	__u8 quick;
	__u8 pingpong;
	__u8 ato; /* jiffies, at most 255 */
	__u8 flags;
};

#define NP_ACK_PINGPONG 0x01  /* the count has reached this kernel's threshold */
#define NP_ACK_ROUTE 0x02     /* the route has quickack set */
#define NP_ACK_SCHEDULED 0x04 /* an ACK is owed */
#define NP_ACK_SHORT 0x08     /* ...for a short segment */
#define NP_ACK_REPLIED 0x10   /* this end has sent data at some time */
#define NP_ACK_CROWDED 0x20   /* the receive buffer is at least half full */
#define NP_ACK_PEER_FIN 0x40

static inline int ack_is_quick(const struct np_ack_state *ack)
{
	return (ack->flags & NP_ACK_ROUTE) || (ack->quick && !(ack->flags & NP_ACK_PINGPONG));
}

/* What is known of a hold while it lasts. */
struct np_hold {
	__u64 start_ns;
	__u64 blocker_sent_ns; /* when the last segment in flight left; 0 if none is */
	__u64 progress_ns;     /* the last ACK that covered data without ending the hold */
	__u64 last_write_ns;   /* under Nagle, the latest that it can have been */
	struct np_process writer;
	__u32 seq;	      /* the first byte held */
	__u32 end_seq;	      /* one past the last */
	__u32 blocker_end;    /* snd_sml: the ACK that Nagle waits for */
	__u32 ahead_bytes;    /* unacknowledged up to there when the hold began */
	__u32 previous_bytes; /* of the call before the held one; 0 if it was not seen */
	__u32 writes;	      /* 0 if the calls that the bytes came from were not seen */
	__u32 write_bytes[NP_HELD_WRITES];
	__u32 last_write_jiffies; /* Nagle holds too many writes for a clock read at each */
	__u8 held_by;
	__u8 flags;
	__u16 displaced; /* while unclaimed: the earlier stalls that it replaced */
};

#define NP_HOLD_ACK_HAD_DATA 0x01
#define NP_HOLD_LOSS 0x02    /* a retransmission, a SACK or a recovery state while it lasted */
#define NP_HOLD_ASLEEP 0x04  /* at its end, a task was waiting on the writer's socket */
#define NP_HOLD_ONE_WAY 0x08 /* by then, the peer had sent no data for a second, or ever */
#define NP_HOLD_NO_SACK 0x10
#define NP_HOLD_UNSEEN 0x20  /* a sentinel found it: it began at `start_ns` or later */
#define NP_HOLD_UNNAMED 0x40 /* the scope does not name the writer, only the other end */
#define NP_HOLD_CHARGED 0x80 /* its thread could only wait, and had a request to answer */

/* A hold that lasted long enough to be a stall. `head.seq` is its first byte. */
struct np_hold_event {
	struct np_header head;
	struct np_tuple tuple;
	struct np_hold hold;
	__u32 min_rtt_us; /* 0 when not yet sampled */
	__u16 released_by;
	__u16 earlier_stalls; /* since the peer last sent data */
	/* Of a task that never slept during the hold: its time on a processor. */
	__u32 writer_ran_us, reader_ran_us;
	__u32 overhears; /* the writer reads from the peer's address on a one-way connection */
	__u16 is_plain; /* the agent's sentinels can tell its start and its process by themselves */
	__u16 reader_came_late;
};

/*
 * The receiver's side: the first data after its delayed-ACK timer fired, or the bytes that a local
 * stall has just released. `head.seq` is what it had received before that data.
 */
struct np_resume_event {
	struct np_header head;
	struct np_tuple tuple;
	__u64 timer_ns;	      /* 0 if the timer did not fire */
	__u32 ack_delay_us;   /* since the last data came, to a jiffy or better */
	__u32 reply_delay_us; /* from that data to this end's last data, to a jiffy; or 0 */
	__u32 min_rtt_us;
	struct np_ack_state ack; /* before the timer changed it */
	__u32 flags;
	__u32 unread_bytes; /* that came before this data */
	__u32 rcvlowat;
	__u16 sender_prompted;	 /* with NP_RESUME_SENDER_FREE: times that it sent on such an ACK */
	__u16 sender_unprompted; /* ...and that it sent without one, or let one pass */
	__u32 sender_sndbuf;	 /* the same */
	__u32 sender_pid;	 /* the same */
	char sender[NP_COMM_LEN]; /* the same */
};

#define NP_RESUME_IN_SCOPE 0x01	      /* this end is traced, not only some traced end's peer */
#define NP_RESUME_SENDER_TRACED 0x02  /* had the sender held data, it would be reported */
#define NP_RESUME_SENDER_FREE 0x04    /* the sender is known to have held nothing */
#define NP_RESUME_NODELAY 0x08	      /* TCP_NODELAY is set here, on the receiver */
#define NP_RESUME_QUICKACK_ON 0x10    /* the program last set TCP_QUICKACK to non-zero */
#define NP_RESUME_QUICKACK_OFF 0x20   /* ...or to zero */
#define NP_RESUME_ASLEEP 0x40	      /* a task was waiting on the socket */
#define NP_RESUME_NO_DATA 0x80	      /* sent at the firing: arrivals can't be seen in this state */
#define NP_RESUME_SENDER_FULL 0x100   /* at the timer, the sender was waiting for buffer space */
#define NP_RESUME_NONBLOCKING 0x200   /* the socket has O_NONBLOCK, as an event loop's do */
#define NP_RESUME_TUNNEL 0x400	      /* its route goes through a TUN or TAP device */
#define NP_RESUME_SENDER_QUEUED 0x800 /* at the timer, a window was keeping its bytes */

/* The process that read the data of an NP_EVENT_RESUME. */
struct np_reader_event {
	struct np_header head;
	struct np_process reader;
};

#define NP_SEQUEL_WRITE 0x01 /* the writer wrote again */
#define NP_SEQUEL_DATA 0x02  /* the peer sent data, having had the held bytes */
#define NP_SEQUEL_CLOSE 0x04 /* ...or closed */
#define NP_SEQUEL_ACK 0x08   /* ...or acknowledged them; only after a timer released them */

/* What followed the stall at `head.seq`. */
struct np_sequel_event {
	struct np_header head;
	__u32 kinds;
	__u32 flags; /* NP_HOLD_ASLEEP and NP_HOLD_LOSS, as of now; and the next */
};

/* The socket does not block, and its writer has not slept all along. For a server, either one. */
#define NP_SEQUEL_IN_LOOP 0x100

enum np_step_kind {
	NP_STEP_SEEN,	 /* a snapshot that goes with no event */
	NP_STEP_WRITE,	 /* after a write; `head.seq` is its first byte */
	NP_STEP_ARRIVE,	 /* before a segment is processed */
	NP_STEP_ACCEPT,	 /* before its data is accounted; function probes only */
	NP_STEP_PREPARE, /* before a segment is built; function probes only */
	NP_STEP_SEND,	 /* after the segment's effect on the ACK state */
	NP_STEP_READ,	 /* before the read decides on an ACK */
	NP_STEP_TIMER,	 /* before a real delayed-ACK expiry */
	NP_STEP_OPTION,	 /* TCP_QUICKACK is being set; the state is what it will leave */
};

/* What an arriving segment is about to trigger. */
#define NP_HINT_FIRST 0x01
#define NP_HINT_IDLE 0x02
#define NP_HINT_ECN 0x04
#define NP_HINT_UNEXPECTED 0x08
#define NP_HINT_FIN 0x10
#define NP_HINT_LARGE 0x20 /* long enough to grow the receive window */
#define NP_HINT_DATA 0x40

/* One thing that happened on a socket, with its ACK state now and at the snapshot before. */
struct np_step_event {
	struct np_header head;
	struct np_tuple tuple;
	__u32 pid;
	__u32 bytes;
	char comm[NP_COMM_LEN];
	struct np_ack_state before;
	struct np_ack_state after;
	__u64 before_ns; /* 0 if that snapshot was not reported */
	__u8 kind;
	__u8 before_kind;
	__u8 before_hints;
	__u8 in_scope;
	__u32 first; /* there was no snapshot before */
};

/* The counts of a traced socket, sent when it closes or the trace ends. */
struct np_traffic {
	__u64 writes;
	__u64 bytes;
	__u32 segments_out;
	__u32 segments_in;
	__u32 header_bytes; /* IP and TCP, on each segment */
	__u8 nodelay;
	__u8 stalled; /* this end or the other did */
	__u8 flags;
	__u32 exchanges; /* runs of writes, with a read between them */
	__u32 sndbuf;	 /* if the program set it, and has filled it */
	__u64 sndbuf_limited_us;
	__u64 answered; /* of the exchanges; the next two are of these */
	__u64 total_ns;
	__u64 held_ns;	 /* at either end, in holds of any length */
	__u64 window_us; /* that either end waited for the other's window */
};

#define NP_TRAFFIC_SERVED 0x01 /* accepted further down a chain, and so only counted */
#define NP_TRAFFIC_MIRROR 0x02 /* its client is counted too, or is out of scope */
#define NP_TRAFFIC_LEAVES 0x04 /* it was answered, but read by no process on this host */

struct np_traffic_event {
	struct np_header head;
	struct np_tuple tuple;
	struct np_process writer;
	struct np_traffic traffic;
};

/* One turn of request and reply: any in a trial, and else as its flags say. It ends at `head`. */
struct np_exchange_event {
	struct np_header head;
	struct np_tuple tuple;
	struct np_process writer;
	__u64 took_ns;
	__u32 segments; /* with data, that this end sent */
	__u32 bytes;
	__u32 flags;
	__u32 cgroup; /* in a trial: the one that the socket was made in */
};

#define NP_EXCHANGE_CHANGED 0x01 /* the trial's TCP_NODELAY is on */
#define NP_EXCHANGE_CLEARED 0x02 /* its program turned the option off after it connected */
#define NP_EXCHANGE_STREAM 0x04	 /* none: NP_TRAFFIC_WRITES writes have gone by with no read */
#define NP_EXCHANGE_SAMPLE 0x08	 /* it stands for `head.seq` like it */
#define NP_EXCHANGE_DELAYED 0x10 /* it waited for its thread's last `head.seq` stalls */
#define NP_EXCHANGE_ON_HOST 0x20 /* in the network namespace of PID 1 */

/* The first read by a process of a call from further up the chain. The tuple is the caller's. */
struct np_hop_event {
	struct np_header head;
	struct np_tuple tuple;
	__u32 caller_pid, callee_pid;
	char caller[NP_COMM_LEN], callee[NP_COMM_LEN];
};

/* The same over a Unix socket, with no tuple. An abstract name starts with a NUL. */
struct np_unix_hop_event {
	struct np_hop_event hop;
	char path[NP_UNIX_PATH_LEN];
	__u32 length;
};

enum np_wait_kind { NP_WAIT_RETRANSMIT, NP_WAIT_ZERO_WINDOW, NP_WAIT_CONNECT, NP_WAIT_KINDS };

/* A wait of TCP's that is no hold. The header has its start, and the first byte that waited. */
struct np_wait_event {
	struct np_header head;
	struct np_tuple tuple;
	struct np_process process;
	__u64 waited_ns;
	__u32 kind;
	__u16 retransmits;
	__u8 listener_full;
	__u8 unanswered;	    /* a connect that was given up */
	struct np_tuple peer_tuple; /* of a client on this host that the scope selects */
	char peer[NP_COMM_LEN];
};

/* A cgroup's path, read while its process was alive. `head.seq` is its id. */
struct np_cgroup_event {
	struct np_header head;
	__u32 hierarchy;
	__u32 depth;
	char names[NP_CGROUP_DEPTH][NP_CGROUP_NAME_LEN]; /* innermost first */
};

/* A call in an interpreter, as the addresses of its code and of the instruction that it is at. */
struct np_script_frame {
	__u64 code;
	__u64 position;
	__u64 line; /* where the instruction has one; in Python, np_code_mark() */
};

/* Where a write was made. */
struct np_call {
	__u32 pid;
	__u32 tid;
	__u32 size;	   /* of the copy of the stack, which starts at the stack pointer */
	__u16 frame_count; /* innermost first */
	__u8 interpreted;  /* the process was known to have a runtime */
	__u8 previous;	   /* this is the write before the held one */
	/* A second copy, from this far above the stack pointer, at NP_WINDOW_BYTES. */
	__u32 far_offset, far_size;
	/* In DWARF order. x86-64: 0-15, then the PC in 16. arm64: x0-x30, sp, then the PC in 32. */
	__u64 regs[NP_STACK_REGS];
	struct np_script_frame frames[NP_SCRIPT_FRAMES];
};

/* `head.seq` is the first byte held. The event may end with the last byte that was copied. */
struct np_stack_event {
	struct np_header head;
	struct np_call call;
	__u8 stack[NP_STACK_BYTES];
};
