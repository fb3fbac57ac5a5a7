/*
 * The records that flow from correlation, or from a recording, to findings and outputs.
 *
 * Zero, NULL and "" mean unknown throughout, unless a field says otherwise. Text is valid UTF-8 but
 * untrusted: it can hold control characters, quotes and markup, and each output escapes it.
 * Pointers inside a record are borrowed, and last only for the call that passes the record.
 */
#pragma once

#include "events.h"
#include "record/advice.h"
#include "record/causes.h"
#include "record/impacts.h"
#include "util/util.h"

#define SCHEMA_VERSION 1
#define NAME_SIZE 64 /* 15 bytes of a name, each of which may be spelled \xNN */
#define HOST_SIZE 128
#define FINDING_ID_SIZE 17
#define RULE_ID_SIZE 9
#define CAPTURE_BACKEND "capture" /* whose `host` is the name of the file */
#define MOST_TRIALS 64
#define STACK_FRAMES 64
#define ROUND_STEPS 40
#define CONTAINER_ID_LEAST 12 /* digits, by which a user may name one */
#define VIA_HOPS 8
#define REQUEST_STALLS 64
#define FIRST_EPHEMERAL_PORT 32768 /* Linux's default, and below that of other systems */

/* Why a socket's ACK mode is as it is: ID, name in records, and phrase. NONE does not apply. */
/* clang-format off */
#define REASONS(X) \
	X(NONE, NULL, "reason unknown") \
	X(UNKNOWN, "unknown", "reason unknown") \
	X(FIRST_DATA, "first_data", "first data") \
	X(IDLE, "idle", "data after a pause") \
	X(PROMPT_REPLY, "prompt_reply", "replied promptly") \
	X(CREDITS_SPENT, "credits_spent", "credits spent") \
	X(TIMER_EXPIRED, "timer_expired", "timer expired") \
	X(QUICKACK_OPTION, "quickack_option", "TCP_QUICKACK was set") \
	X(ECN, "ecn", "ECN marking") \
	X(UNEXPECTED_SEGMENT, "unexpected_segment", "unexpected segment") \
	X(WINDOW, "window", "receive window") \
	X(FIN, "fin", "FIN received") \
	X(ROUTE, "route", "the route's quickack")
/* clang-format on */
#define REASON_ID(id, ...) REASON_##id,
enum reason { REASONS(REASON_ID) REASON_COUNT };

enum evidence { EVIDENCE_INFERRED, EVIDENCE_OBSERVED, EVIDENCE_COUNT };
enum role { ROLE_CLIENT, ROLE_SERVER, ROLE_COUNT };
enum sequel { SEQUEL_NONE, SEQUEL_WRITE, SEQUEL_REPLY, SEQUEL_CLOSE, SEQUEL_COUNT };
enum awaited { AWAITED_NONE, AWAITED_BUFFER, AWAITED_ACK, AWAITED_NOTHING, AWAITED_COUNT };
enum mode { MODE_NONE, MODE_QUICK, MODE_DELAYED, MODE_COUNT };

struct endpoint {
	uint8_t address[16]; /* IPv4 is mapped into IPv6 */
	uint16_t port;
};

struct connection {
	struct endpoint local;
	struct endpoint remote;
	struct np_conn_id id;
	enum role role;
};

struct workload {
	char unit[128];
	char container_id[65];
	char pod[254];
	char namespace[64];
	char container[64];
};

struct process {
	uint32_t pid;
	uint32_t tid;
	char comm[NAME_SIZE];
	char exe[NAME_SIZE];
	char thread[NAME_SIZE]; /* its name, where that is not the process's */
	const struct workload *workload;
};

/* The processes from the traced one to one further down a chain of calls, with both of those. */
struct via {
	size_t count;
	struct hop {
		uint32_t pid;
		char comm[NAME_SIZE];
		char over[2 * NAME_SIZE]; /* the Unix socket at which it was called */
		bool other_clients;
	} hops[VIA_HOPS];
};

/* RUNTIME_JIT is code that a perf map names, and RUNTIME_GENERATED such code with no name. */
enum runtime {
	RUNTIME_NATIVE,
	RUNTIME_PYTHON,
	RUNTIME_PHP,
	RUNTIME_RUBY,
	RUNTIME_JAVA,
	RUNTIME_NODE,
	RUNTIME_JIT,
	RUNTIME_GENERATED,
	RUNTIME_COUNT
};

/* One call. Its text is never NULL. */
struct frame {
	const char *function;
	const char *file;   /* a library's has the path from the folder of libraries */
	const char *module; /* of native code, as are `address` and `inlined` */
	uint64_t address;   /* in the module, where the function has no name */
	uint32_t line;
	enum runtime runtime;
	bool inlined;
	bool own; /* the user's code, and not a runtime's or a library's */
};

struct stack {
	size_t count;
	const struct frame *frames; /* innermost first */
	const char *note;	    /* why there are no more; a stall has it as `stack_note` */
};

enum side { SIDE_WRITER, SIDE_PEER, SIDE_COUNT };

enum step_kind {
	STEP_WRITE,
	STEP_HOLD,    /* a write that was held */
	STEP_SEGMENT, /* data travels from `side` to the other end */
	STEP_ACK,     /* a bare ACK does */
	STEP_READ,
	STEP_ACK_PUT_OFF,
	STEP_TIMER,
	STEP_MODE,     /* `on`: to quick */
	STEP_PINGPONG, /* ping-pong changed and the mode did not */
	STEP_RELEASE,
	STEP_COUNT,
};

struct step {
	int64_t at_us; /* from the round's first write */
	enum step_kind kind;
	enum side side;
	enum evidence evidence;
	uint32_t bytes;
	enum reason reason; /* STEP_MODE and STEP_PINGPONG, as are the next two */
	bool on;
	uint8_t quick;
};

/* What both ends did around one request. */
struct round {
	size_t count;
	struct step steps[ROUND_STEPS];
};

/* The receiving end of a stall. */
struct peer {
	struct process process;
	char host[HOST_SIZE]; /* only when it came from another recording */
	uint32_t ack_delay_us;
	enum reason reason;
	bool nodelay;  /* it has TCP_NODELAY set, to no effect on this direction */
	bool quickack; /* it set TCP_QUICKACK, which has since worn off */
	bool nonblocking;
	/* As the held bytes came: */
	bool asleep; /* a task was waiting on its socket */
	uint32_t unread_bytes;
	uint32_t rcvlowat; /* if that was above the unread bytes, and not the default */
	uint32_t read_us;  /* from then to its next read */
	bool tunnel;	   /* its route to the sender goes through a TUN or TAP device */
};

struct start {
	int schema;
	const char *version;
	const char *backend;
	const char *host;
	const char *kernel;
	const char *scope;  /* in words: "php (4121)", "the whole host" */
	const char *filter; /* of a report, in words */
	uint64_t min_us;
	bool baseline;	  /* of --save-baseline, whose records have no time */
	int64_t until_us; /* the run's end, where the source knows it ahead; never written */
};

/* The record's time is when the hold began. */
struct stall {
	struct process writer;
	struct connection connection;
	uint32_t seq;
	uint32_t bytes;
	uint64_t held_us;
	uint32_t min_rtt_us;
	enum np_held_by held_by;
	enum np_released_by released_by;
	enum cause cause;
	enum evidence evidence;
	uint32_t ahead_bytes; /* written before the hold and not yet acknowledged */
	uint32_t ahead_us;    /* how long before the hold they left */
	uint32_t writes;      /* held; the first NP_HELD_WRITES sizes follow */
	uint32_t write_bytes[NP_HELD_WRITES];
	uint32_t reply_us; /* from the release to the peer's data, if nothing was written between */
	const struct peer *peer;
	const struct stack *stack;
	const struct stack *previous_stack;
	const struct round *round;	 /* with --explain */
	const struct round *first_round; /* with --explain, on a connection's first stall */

	uint32_t previous_write_bytes; /* the call before the first that was held */
	bool one_call;	    /* that held call also sent the segment that Nagle waited on */
	bool one_way;	    /* the peer had sent no data for a second, and sent none after */
	bool writer_asleep; /* on its socket: when the reply came, or else at the release */
	bool after_stream; /* the writer wrote all through the connection's stall before this one */
	uint32_t idle_us;  /* from the last held write to the release; under Nagle, at least */
	uint32_t earlier_stalls;	       /* since the peer last sent data */
	uint32_t writer_ran_us, reader_ran_us; /* on a processor, if it never slept meanwhile */
	bool reads_elsewhere;  /* from the peer's address, on a one-way connection */
	bool writer_in_loop;   /* at the reply: see NP_SEQUEL_IN_LOOP */
	bool reader_came_late; /* the first read seen was just before the release */
	enum sequel followed_by;
	uint32_t followed_us; /* from the release */
	enum impact impact;
	enum basis basis;
	const char *stack_note;
	bool upper_bound;   /* the time of the write was not seen */
	bool unnamed;	    /* the scope names only the other end; known to a live run alone */
	bool is_plain;	    /* the agent needs no spell to time it; the same */
	uint32_t frames[3]; /* in a capture: the blocking segment, its ACK, and the released one */
};

/*
 * A delayed-ACK timer fired and data followed one round trip later. As RECORD_SUSPECTED_STALL the
 * sender was out of sight; as RECORD_ACK_WAIT it is on this host and held nothing.
 */
struct suspect {
	struct peer receiver;
	struct connection connection; /* as the receiver sees it */
	uint32_t seq;		      /* the first byte that followed the timer */
	struct process sender;	      /* RECORD_ACK_WAIT only, as is the next */
	uint32_t sender_sndbuf;
	enum awaited sender_awaited;
	uint32_t frames[3]; /* as in a stall */
};

struct ack_mode {
	struct process process;
	struct connection connection;
	enum mode from; /* MODE_NONE: the socket was already open, and this is how it was found */
	enum mode to;
	enum reason reason;
	enum evidence evidence;
	uint8_t quick; /* 0 is a value, here and in the next */
	uint8_t pingpong;
	uint32_t ato_us;
};

struct traffic {
	struct process writer;
	struct connection connection;
	struct np_traffic counts;
};

/* What the connections of one process to one service did, healthy or not. */
struct activity {
	struct process process;
	struct endpoint service;
	enum role role;
	uint64_t exchanges; /* 0: it wrote, and nothing was counted */
	uint64_t connections;
	bool nodelay; /* at the last write of one of them */
	bool healthy; /* these connections never stalled */
};

/* One turn of request and reply. The record's time is its start. */
struct exchange {
	struct process process;
	struct connection connection;
	uint64_t took_us;
	uint32_t segments;
	uint32_t bytes;
	uint32_t flags;			/* NP_EXCHANGE_ */
	const struct workload *made_in; /* the socket's own, which is not always its process's */
};

/* What the time with a service is split into: the kinds of other waits, and holds. */
enum { PART_HELD = NP_WAIT_KINDS, PART_COUNT };

/* The same for all the processes of one name, over the whole run. */
struct service {
	char comm[NAME_SIZE];
	struct endpoint service;
	enum role role;
	char server[NAME_SIZE]; /* the process on this host that a client was followed to */
	uint64_t exchanges;
	uint64_t median_us;
	uint64_t total_us;  /* in exchanges and in connecting, and at least the next */
	uint64_t waited_us; /* the sum of the parts */
	uint64_t parts_us[PART_COUNT];
	bool leaves_host;
};

/* Where a request's first stalls with one service lie in it. */
struct delays {
	size_t count;
	struct delay {
		uint64_t at_us, held_us;
	} each[REQUEST_STALLS];
};

/* A request that waited for its server's stalls with one service. The time is when it came. */
struct request {
	struct process process;
	struct connection connection;
	uint64_t took_us; /* to the last write of its reply */
	struct endpoint service;
	enum cause cause; /* of the first of those stalls */
	uint32_t stalls;
	uint64_t delayed_us;
	const struct delays *delays;
};

/* The record's time is its start. */
struct other_wait {
	struct process process;
	struct connection connection;
	enum np_wait_kind kind;
	uint64_t waited_us;
	uint32_t retransmits;
	bool listener_full;
	bool unanswered; /* a connect that was given up */
};

/* The requests to one port of a process that a finding's stalls held up, and what one lost. */
struct delayed {
	uint32_t port;
	uint64_t requests;
	uint64_t of; /* only where it is known */
	uint64_t median_us;
	uint64_t max_us;
	uint32_t max_stalls;
};

enum trial_verdict { TRIAL_INCONCLUSIVE, TRIAL_CURED, TRIAL_NO_GAIN, TRIAL_WORSE, TRIAL_VERDICTS };

/* What a finding's connections did in one half of a trial. 0 is a value. */
struct trial_half {
	uint64_t exchanges;
	uint64_t stalls;
	uint64_t median_us;
	uint64_t p99_us;
	uint64_t segments;
	uint64_t duration_us;
	uint64_t bytes;
	struct delayed delayed;
};

struct trial {
	char finding[FINDING_ID_SIZE];
	char comm[NAME_SIZE];
	struct endpoint service;
	uint64_t sockets;			/* that were changed */
	struct trial_half before, after, again; /* the last once the option was put back */
	enum trial_verdict verdict;
	const char *because;
	bool withdraws; /* the fix of its finding */
	bool restored;
	bool kept;	   /* on purpose */
	uint64_t in_doubt; /* of the sockets: left on, as their program has seen the option */
};

/* A rule of `fix`. */
struct rule_report {
	char id[RULE_ID_SIZE];
	uint32_t port;
	char comm[NAME_SIZE];
	const char *peers;
	const char *role;
	const char *in;
	const char *missed;  /* why a trace saw a stall all the same */
	const char *matches; /* all that, in words */
	bool in_force;
	bool saved;
	uint64_t sockets; /* that it has changed since it was put in force */
};

struct finding;

/* 0 is a value in all of these. */
struct summary {
	uint64_t holds;
	uint64_t stalls;
	uint64_t stalled_us;
	uint64_t lost;
	uint64_t suspected_stalls;
	uint64_t duration_us;
	uint64_t writes;      /* TCP writes in scope; 0 also where they are not counted */
	uint64_t timers;      /* delayed-ACK expiries in scope */
	uint64_t unsupported; /* writes on sockets that can't be judged */
	uint64_t harmless_stalls;
	uint64_t exchanges; /* 0 also where they are not counted */
	uint64_t other_waits;
	uint64_t other_waited_us;
	bool saw_other_waits; /* or would have, in every run */
	/* A --comm that no process had, and the names most like it. These two can be NULL. */
	const char *unmatched_comm;
	const char *near_comms;
	uint32_t captures;	 /* among the runs. They give the next five */
	uint32_t blind_captures; /* that can't show a stall */
	uint64_t packets, tcp_packets;
	uint64_t connections, one_way_connections; /* with data; with no packet coming back */
	bool compared;				   /* with a baseline, which gives the next four */
	uint32_t new_findings, known_findings, gone_findings;
	uint32_t idle_findings; /* of the baseline, whose programs sent no traffic */
	bool cut_short; /* a run had no summary, so all but the counts of stalls may be too low */
};

/* ID and name. Only a trial makes the last, and it passes none on. */
/* clang-format off */
#define RECORDS(X) \
	X(START, "start") X(STALL, "stall") X(SUSPECTED_STALL, "suspected_stall") \
	X(ACK_WAIT, "ack_wait") X(ACK_MODE, "ack_mode") X(TRAFFIC, "traffic") X(FINDING, "finding") \
	X(SUMMARY, "summary") X(ACTIVITY, "activity") X(LOST, "lost") X(TRIAL, "trial") \
	X(RULE, "rule") X(OTHER_WAIT, "other_wait") X(REQUEST, "request") X(SERVICE, "service") \
	X(EXCHANGE, NULL)
/* clang-format on */
#define RECORD_ID(id, name) RECORD_##id,
enum record_type { RECORDS(RECORD_ID) RECORD_COUNT };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that is written */
struct record {
	enum record_type type;
	int64_t time_us;  /* since the Unix epoch */
	const char *host; /* set in a report, which can mix hosts */
	union {
		struct start start;
		struct stall stall;
		struct suspect suspect;
		struct ack_mode ack_mode;
		struct traffic traffic;
		struct activity activity;
		struct trial trial;
		struct rule_report rule;
		struct exchange exchange;
		struct other_wait other_wait;
		struct request request;
		struct service service;
		uint64_t lost; /* events, since the last such record */
		const struct finding *finding;
		struct summary summary;
	};
	uint32_t repeats;      /* of a stall or a suspected one that stands for several like it */
	const struct via *via; /* if it is in scope only as a link in a chain of calls */
};

static inline uint32_t record_count(const struct record *record)
{
	return record->repeats ? record->repeats : 1;
}

static inline void summary_count(struct summary *summary, const struct record *record)
{
	uint64_t count = record_count(record);

	if (record->type == RECORD_STALL) {
		summary->stalls += count;
		summary->harmless_stalls += count * (record->stall.impact == IMPACT_HARMLESS);
		summary->stalled_us += count * record->stall.held_us;
	} else if (record->type == RECORD_SUSPECTED_STALL) {
		summary->suspected_stalls += count;
	} else if (record->type == RECORD_OTHER_WAIT) {
		summary->other_waits++;
		summary->other_waited_us += record->other_wait.waited_us;
	}
}

/* The server's end: the one whose port does not change from connection to connection. */
static inline const struct endpoint *connection_service(const struct connection *connection)
{
	return connection->role == ROLE_SERVER ? &connection->local : &connection->remote;
}
