/* Turns the tokens of one JSON object into a record, by the schema's tables. */
#ifndef NP_RECORDING_DECODE_H
#define NP_RECORDING_DECODE_H

#include "recording/parcel.h"
#include "recording/tokens.h"

#define DECODE_PROBLEM_SIZE 200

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
	void (*unknown)(struct decoder *decoder, const char *what, const struct token *name);
	char problem[DECODE_PROBLEM_SIZE]; /* set with the last three statuses */
};

enum decode_status decode_record(struct decoder *decoder, struct token *object);

#endif
