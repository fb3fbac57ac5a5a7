/* A live trace: probes, correlation and an event loop, feeding records to a sink. */
#pragma once

#include "live/pipeline.h"
#include "live/stopper.h"

struct event_base;
struct session;

struct session_config {
	struct probe_config probe;
	struct stopper_config stop;
	bool replaces_file; /* so the start is sent only once the COMMAND is known to run */
	bool keeps_records; /* an agent that has a file to write its losses in */
	bool quiet;	    /* the caller owns the terminal: warnings wait for session_close() */
};

/* Attaches the probes and drops the privileges that took. Returns NULL after a message. */
struct session *session_open(const struct session_config *config);

/* For the caller's own sockets, timers and signals. Free those before session_close(). */
struct event_base *session_events(struct session *session);

/*
 * Sends `start`, lets COMMAND run, and traces until the duration ends, the targets exit, the sink
 * fails, a signal says so or session_stop() is called. Then sends what was still open, and the
 * summary. The sink is flushed after each batch of records. Returns the COMMAND's status as a
 * shell would give it: 0 without one, or if we stopped it.
 */
int session_run(struct session *session, struct sink *sink);

/* session_run() and session_close() as a source. NULL for NULL. */
struct source *session_source(struct session *session);

/* There is a pipeline from the start record on. */
struct probe *session_probe(struct session *session);
struct pipeline *session_pipeline(struct session *session);

void session_stop(struct session *session);

/* Warns on standard error of lost events and skipped sockets, and frees everything. */
void session_close(struct session *session);
