/* Keeps records, and sorts what is known of them, in a temporary SQLite database. */
#pragma once

#include "recording/decode.h"
#include "recording/join.h"

struct store;

struct span {
	int64_t from_us, to_us;
	uint32_t host;
};

/* What comes back with a record. */
struct stored {
	uint64_t row; /* counts from 1 */
	uint32_t host;
	struct join_action action; /* its row is 0 if the join had nothing to say */
};

struct store *store_new(void);
void store_free(struct store *store);

/* A failure has one message. After it, every call does nothing or returns false. */
bool store_failed(const struct store *store);

/* The parcel's pointers are kept as they are, so every call must be given the same parcel. */
void store_add(struct store *store, const struct parcel *parcel, struct join_origin origin);
bool store_get(struct store *store, uint64_t row, struct parcel *parcel, uint32_t *host);

/* Joins some more of the records, and returns false once all are. */
bool store_join(struct store *store, unsigned int count);

/* In the order of adding. */
bool store_next(struct store *store, struct parcel *parcel, struct stored *stored);

/* These come back earliest first. */
void store_add_span(struct store *store, struct span span);
bool store_next_span(struct store *store, struct span *span);
