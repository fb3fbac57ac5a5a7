/* An HTTP server that no client can make large or slow. Each connection gets one reply. */
#pragma once

#include "record/model.h"

struct evbuffer;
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

/* "10.0.0.1:9940", "[::1]:9940", "localhost:9940", or ":9940" for every address. */
bool address_parse(const char *text, struct endpoint *endpoint);

/* Returns a listening socket and updates `endpoint` to match it, or returns -1 after a message. */
int address_listen(struct endpoint *endpoint);

/* A reply's body, which is asked for only as fast as the client takes it. */
struct body {
	const char *content_type;
	/* Adds at least a byte and about `size`, or else returns false: the body is complete. */
	bool (*read)(struct body *body, struct evbuffer *out, size_t size);
	void (*free)(struct body *body);
};

/* Compresses a reply as it is read. Takes the value of Accept-Encoding, or NULL. */
bool gzip_accepted(const char *encodings);

/* Takes over the body. */
struct body *gzip_wrap(struct body *plain);
