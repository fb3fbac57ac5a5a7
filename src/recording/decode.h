/* Turns one JSON object into a record, by the schema's tables. */
#pragma once

#include "record/stack.h"

#define DECODE_PROBLEM_SIZE 200
#define STRING_LIMIT FRAME_SIZE /* longer text is cut */

struct json_object;

/* A record together with everything that it points to. The schema's worst case fits. */
struct parcel {
	struct record record;
	size_t used; /* words */
	uint64_t words[((size_t)2 * STACK_FRAMES + 8) * STRING_LIMIT / sizeof(uint64_t)];
};

enum decode_status {
	DECODE_RECORD,
	DECODE_FINDING, /* not read any further: a replay draws its own */
	DECODE_UNKNOWN_TYPE,
	DECODE_INVALID,
	DECODE_NEWER_SCHEMA,
};

struct decoder {
	struct parcel *parcel;
	/* Hears of each thing that is passed over; `what` is "field", "record type" or a key. */
	void (*unknown)(struct decoder *decoder, const char *what, const char *name);
	bool is_baseline;		   /* the last start said so */
	char problem[DECODE_PROBLEM_SIZE]; /* set with the last three statuses */
};

enum decode_status decode_record(struct decoder *decoder, struct json_object *object);
