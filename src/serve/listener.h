/* An HTTP server that no client can make large or slow. Each connection gets one reply. */
#ifndef NP_SERVE_LISTENER_H
#define NP_SERVE_LISTENER_H

#include <stdbool.h>
#include <stddef.h>

struct event_base;
struct evbuffer;

struct listener_limits {
	size_t connections;   /* one more displaces the one that has been still for longest */
	size_t request_bytes; /* all that a client may ever send */
	unsigned request_ms;  /* from connecting to the end of the request */
	unsigned reply_ms;    /* from there to the end of the reply */
};

/* A reply's body, which is asked for only as fast as the client takes it. */
struct body {
	const char *content_type;
	/* Adds at least a byte and about `size`, or else returns false: the body is complete. */
	bool (*read)(struct body *body, struct evbuffer *out, size_t size);
	void (*free)(struct body *body);
};

/* Returns the body for a GET of `path`, or NULL if there is no such page. */
typedef struct body *listener_page_fn(void *context, const char *path);

struct listener;

/* Takes over `fd`, a listening socket. Returns NULL after a message. */
struct listener *listener_new(struct event_base *events, int fd,
			      const struct listener_limits *limits, listener_page_fn *page,
			      void *context);
void listener_free(struct listener *listener);

#endif
