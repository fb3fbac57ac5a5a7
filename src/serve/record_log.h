/*
 * The JSON records of an agent that runs for months. The file is appended to, and a full disk or a
 * reader that has stopped costs records, which are counted, but never the agent.
 */
#pragma once

#include "record/stream.h"

struct event_base;
struct record_log;

/* `path` is as for output_open(), and must outlive the log. Returns NULL after a message. */
struct record_log *record_log_open(const char *path);

/* Writes what it can. Free it before the event loop, if it was given one. */
void record_log_close(struct record_log *log);

/* Lets it try again by itself after a failed write. */
void record_log_attach(struct record_log *log, struct event_base *events);

struct sink *record_log_sink(struct record_log *log);

/* After a rotation. A new file begins with a `start` record, so that `report` can read it alone. */
void record_log_reopen(struct record_log *log);

/* The descriptor if it is one that can block, and so is never opened again; otherwise 0. */
int record_log_fd(const struct record_log *log);

uint64_t record_log_dropped(const struct record_log *log);
