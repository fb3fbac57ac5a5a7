/* A reply's body, which is asked for only as fast as the client takes it. */
#pragma once

#include "util/util.h"

struct evbuffer;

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
