/* The kernel side, seen from user space: choose a back end, load, attach, scope and drain. */
#pragma once

#include "live/probe/config.h"

struct probe_health {
	uint64_t holds;
	uint64_t writes;
	uint64_t timers;
	uint64_t unsupported;
	uint64_t unfollowed;  /* above 0, the counts of healthy sockets are too low */
	uint64_t lost_buffer; /* events that did not fit the ring buffer */
	uint64_t lost_table;  /* times a socket did not fit its table */
	uint32_t skipped;     /* probe runs that can have cost a stall */
	uint32_t all_skipped; /* by the kernel's own count */
	uint64_t abandoned;   /* holds whose start or end went unseen */
	uint64_t sockets;     /* in the table now */
	uint64_t max_sockets;
	uint64_t attached_ns, detail_ns; /* how long there were any hooks, and all of them */
};

static inline uint64_t probe_health_lost(const struct probe_health *health)
{
	return health->lost_buffer + health->lost_table + health->skipped + health->abandoned;
}

struct probe;

typedef void probe_event_fn(void *context, const struct np_header *event);

/* Returns live probes, or NULL with the cause and its remedy in `problem`. */
struct probe *probe_open(const struct probe_config *config, char problem[PROBE_PROBLEM_SIZE]);
void probe_close(struct probe *probe);

enum backend probe_backend(const struct probe *probe);

/* For this folder's own files. */
const struct object *probe_object(const struct probe *probe);

/* Why this back end could harm the host from here, and the remedy; NULL if it could not. */
const char *backend_hazard(const struct probe_config *config, enum backend backend);

/* The length of a jiffy, in which TCP keeps its timers. */
uint32_t probe_tick_us(void);

/* What is lost to optional hooks that did not attach, in words; "" if nothing is. */
const char *probe_missing(const struct probe *probe);

/* Becomes readable when there are events to drain. */
int probe_events_fd(const struct probe *probe);

/* While the agent dozes, only a hint or many events wake a wait on that descriptor. */
void probe_doze(struct probe *probe, bool dozes);

/* Hands over a bounded batch of events, and returns true if more are waiting. */
bool probe_drain(struct probe *probe, probe_event_fn *handle, void *context);

/* For any thread, any number of times. Returns when it first was, on CLOCK_MONOTONIC. */
uint64_t probe_detach(struct probe *probe);

/* Makes events of the other waits that were already over at the last call. */
void probe_settle_waits(struct probe *probe);

/* Detaches, drains, and then hands over the holds and counts that were still open. */
void probe_finish(struct probe *probe, probe_event_fn *handle, void *context);

void probe_health(struct probe *probe, struct probe_health *health);

bool probe_has_sentinels(const struct probe *probe);

/* With sentinels: attaches the detailed hooks, or detaches them and asks for a hint. */
void probe_set_spell(struct probe *probe, bool wanted);

/* The sentinels then pass over this end, for a time, unless its peer sends data. */
void probe_trust_stream(struct probe *probe, struct np_conn_id id);

/* Starts or stops watching TCP_QUICKACK, where that takes a hook on every system call. */
void probe_watch_options(struct probe *probe, bool wanted);

/* From now on, stacks of this image and its forks come with their interpreter's frames. */
void probe_set_runtime(struct probe *probe, const struct np_image *image,
		       const struct np_runtime *runtime);

/* Makes the kernel name this cgroup again the next time it meets it. */
void probe_forget_cgroup(struct probe *probe, enum np_hierarchy hierarchy, uint32_t id);
