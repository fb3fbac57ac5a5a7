/* How user space sets the probes up, and what it reads back besides events. */
#pragma once

#include "events.h"

#define NP_PID_LIMIT (4 * 1024 * 1024) /* the kernel's PID_MAX_LIMIT */
#define NP_PID_PAGE 4096
#define NP_INDEXES_PER_RUN 32
#define NP_NOTEBOOKS 256 /* sockets whose last writes can be kept at once */
#define NP_PRESENCE_BITS 16
#define NP_PORTS 16
#define NP_COMMS 16
#define NP_PEERS 16

/* The two ways in which a scope selects a process. */
#define NP_BY_PID 1  /* -p or COMMAND: brings in both ends of its connections */
#define NP_BY_NAME 2 /* --comm and --cgroup: only its own end */
/* Under -p alone, a process that those call, or that one of these calls in turn. */
#define NP_BY_CALL 4
#define NP_CALLS_ON 8 /* ...and a connection that it made, both of whose ends are brought in */

/* A process's mark is 1 for a target, and one more for each call on the way to it. */
#define NP_LAST_CALLER 6
#define NP_MARK_SHARED 0x80 /* beside it: this callee has been seen to serve a stranger */
#define NP_THREADS 16384
#define NP_WAITS 8192

/* Sixteen bytes, of a name or of an address, match if they have these bits under the mask. */
struct np_pattern {
	__u64 bits[2];
	__u64 mask[2];
};

/* The lists of --port, --comm and --peer. An empty one selects everything. */
struct np_selection {
	struct np_pattern comms[NP_COMMS];
	struct np_pattern peers[NP_PEERS];
	__u16 ports[NP_PORTS];
	__u8 comm_count, peer_count, port_count;
};

static inline int np_pattern_matches(const volatile struct np_pattern *pattern,
				     const __u64 value[2])
{
	return !(((value[0] & pattern->mask[0]) ^ pattern->bits[0]) |
		 ((value[1] & pattern->mask[1]) ^ pattern->bits[1]));
}

/* What a run adds to the detector. None changes how a hold is seen. */
struct np_features {
	__u8 explain;	/* each change of a socket's ACK mode */
	__u8 stack;	/* where writes are made */
	__u8 trial;	/* times each exchange, and offers the sockets on which Nagle holds */
	__u8 sentinels; /* the hooks of writes, reads and releases are there only in spells */
	__u8 dozes;	/* the reader may ask not to be woken for a few events */
	__u8 counts;	/* of healthy traffic */
	__u8 waits;	/* TCP's other waits */
	__u8 options;	/* what programs set with setsockopt() */
	__u8 connects;	/* a connection is followed from its handshake */
	__u8 calls;	/* whom the processes in scope call */
	__u8 requests;	/* how long exchanges take, and which a stall holds up */
};

/* Fixed before loading, so the verifier removes the code of every feature that is off. */
struct np_config {
	__u64 min_ns;
	__u64 cgroup_id;
	__u32 cgroup_hierarchy; /* the kernel's hierarchy id; 0 is v2 */
	__u32 netns;		/* inode number */
	__u32 host_netns;
	__u32 tick_us;
	__u32 hz;
	__u32 max_sockets;
	__u32 cookie; /* an option's value that marks it as set by the tracer */
	__u8 kinds;   /* the NP_BY_ flags that the scope uses */
	struct np_features has;
	struct np_selection selects;
};

/* Learnt from a socket of the tracer's own, because kernel types don't tell. */
struct np_calibration {
	__u64 delack_function;
	__u64 write_timer_function;
	__u64 pid_namespace;
	__u32 pid_level;
	__u32 pingpong_threshold;
};

/* What the hooks are told while they run. Without sentinels, the whole run is one spell. */
struct np_spell {
	__u64 since_ns; /* when the last of the detailed hooks was attached; 0 between spells */
	__u64 wants_hint;
};

/* The variables that both sides see. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): `sockets` has a cache line to itself */
struct np_shared {
	struct np_calibration calibration;
	struct np_spell spell;
	__u64 is_offering;
	__u64 runtimes_changed; /* times that user space has added one */
	__u64 is_dozing;	/* the reader wants no wake-up for a few events; that clears it */
	__u64 sockets
		__attribute__((aligned(64))); /* in the table; the one that is often written */
};

/* One for each CPU. */
struct np_counters {
	__u64 holds;
	__u64 writes;
	__u64 timers;
	__u64 unsupported;
	__u64 unfollowed; /* times that a healthy socket in scope was left out of a crowded table */
	__u64 lost_buffer;
	__u64 lost_table;
	__u64 abandoned; /* holds whose start or end went unseen */
};

/* One run of a program. A fork keeps it, and an exec draws another. */
struct np_image {
	__u64 start_code;
	__u64 start_stack;
};

#define NP_FRAME_WORDS 16

/* How a runtime keeps its frames. */
enum np_frames {
	NP_FRAMES_ON_STACK, /* on the thread's own, which is copied */
	NP_FRAMES_LINKED,   /* each points to its caller's */
	NP_FRAMES_PACKED,   /* in an array, to which a thread-local word leads */
};

/* The way to a runtime's frames. Most members are offsets into its structures. */
struct np_runtime {
	/* Of the pointer to the first interpreter; with no `thread_id`, to the innermost frame. */
	__u64 root;
	__u32 next_interpreter, first_thread;
	__u32 next_thread, thread_id, thread_frame;
	__u32 has_cframe, cframe_frame; /* the thread points to a struct that points to the frame */
	__u8 previous, code, position;	/* in a frame, in words */
	__u8 frame_words;
	__u32 line; /* in the instruction that `position` points to; 0 if it has none */
	__u8 frames;
	__u8 callers_are_near; /* just below their callee, so that one read has them all */
	/* In a Python code object, and in a string; see np_code_mark(). */
	__u16 code_file, code_lines, text_data;
	__s32 local_offset; /* of that word from the thread pointer; the kernel side finds it */
	__u32 far_offset;   /* a native frame of this size can lie between a write and its caller */
};

/*
 * Python frees code and uses its address again, so a frame also has a digest of its code: of the
 * start of its table of lines, and of its file's name with zeros after it.
 */
#define NP_LINES_DATA 32
struct np_code_sample {
	__u64 lines[2];
	__u64 file[14];
};

static inline __u64 np_code_mark(const struct np_code_sample *sample, __u64 name)
{
	__u64 mark = name;

#pragma GCC unroll 1 /* or it takes much of the probes' stack */
	for (int i = 0; i < 16; i++)
		mark = (mark ^ mark >> 29) * 0x5bd1e995 + ((const __u64 *)sample)[i];
	return mark;
}

/* A socket that had TCP_NODELAY off, and that a trial may have changed since. */
struct np_offer {
	__u64 address;
	__u64 inode;
	struct np_conn_id id;
	struct np_tuple tuple;
	struct np_process writer;
	__s32 descriptor; /* what the writer last called it; only a hint */
	__u8 is_set;	  /* by the trial */
	__u8 taken_over;  /* its program has set the option itself */
	__u8 was_read;	  /* its program has seen the trial's value, and may go by it */
	__u8 unused;
};

/* The mark of each PID. */
struct np_pid_page {
	__u8 target[NP_PID_PAGE];
};
