/* What the agent serves. */
#pragma once

#include "live/session.h"
#include "serve/digest.h"
#include "serve/listener.h"
#include "serve/record_log.h"

struct pages {
	struct session *session;
	struct metrics *metrics;
	struct digest *digest;
	struct record_log *log; /* NULL without -o */
	uint64_t started_ns;	/* since the Unix epoch */
};

/* A listener_page_fn whose context is a struct pages. */
struct body *pages_find(void *context, const char *path);
