/* An HTTP server that no client can make large or slow. Each connection gets one reply. */
#pragma once

#include "serve/body.h"

struct event_base;

struct listener_limits {
	size_t connections;   /* one more displaces the one that has been still for longest */
	size_t request_bytes; /* all that a client may ever send */
	unsigned request_ms;  /* from connecting to the end of the request */
	unsigned reply_ms;    /* from there to the end of the reply */
};

/* Returns the body for a GET of `path`, or NULL if there is no such page. */
typedef struct body *listener_page_fn(void *context, const char *path);

struct listener;

/* Takes over `fd`, a listening socket. */
struct listener *listener_new(struct event_base *events, int fd,
			      const struct listener_limits *limits, listener_page_fn *page,
			      void *context);
void listener_free(struct listener *listener);
