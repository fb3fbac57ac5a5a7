/* Accounts for the runs in a set of recordings: their hosts, their time and their totals. */
#pragma once

#include "recording/reader.h"
#include "recording/store.h"

#define HOST_LIMIT 50000

/* All the runs as if they were one. A text is NULL unless every run agrees on it. */
struct runs_total {
	struct start start;	/* min_us is the highest */
	struct summary summary; /* duration_us is that of the host traced longest */
	int64_t first_us, last_us;
	uint64_t runs;
	uint32_t hosts;
};

struct runs;

struct runs *runs_new(struct store *store);
void runs_free(struct runs *runs);

/* Sets the record's run and host in `origin`. Fails, after a message, past HOST_LIMIT. */
bool runs_add(struct runs *runs, struct reader *reader, const struct record *record,
	      struct join_origin *origin);
void runs_end_file(struct runs *runs, struct reader *reader);

/* Call it once, after the last file and before the next two. NULL after a message. */
const struct runs_total *runs_finish(struct runs *runs);

/* NULL if the host has no name, or there is no other host to tell it from. */
const char *runs_host_name(const struct runs *runs, uint32_t host);

/* How long the host was traced; a moment that several runs cover counts once. 0 if unknown. */
uint64_t runs_traced_us(const struct runs *runs, const char *host_name);
