/* How each record is spelled in JSON. The writer and the reader both walk these tables. */
#pragma once

#include "record/model.h"

enum field_kind {
	FIELD_END,
	FIELD_UNSIGNED, /* of 1, 4 or 8 bytes */
	FIELD_SIGNED,	/* int64_t */
	FIELD_RATIO,	/* double */
	FIELD_FLAG,	/* bool, or an unsigned integer used as one */
	FIELD_NAME,	/* an enum, spelled by `names` */
	FIELD_TEXT,	/* char[] */
	FIELD_STRING,	/* const char * */
	FIELD_ENDPOINT,
	FIELD_CONNECTION_ID,
	FIELD_SIZES,  /* uint32_t[], up to the last that is not zero */
	FIELD_STACK,  /* struct stack */
	FIELD_LIST,   /* an array of structs, with its length in a size_t beside it */
	FIELD_OBJECT, /* a struct; without a key, its fields join those of its parent */
};

struct field {
	const char *key;
	size_t offset;
	size_t size; /* of the value, not of a pointer to it; in a list, of one element */
	enum field_kind kind;
	bool indirect; /* the member points to the value */
	bool required; /* a record without it means nothing */
	/* Says whether to write the field. Without it, a field is written unless it is zero. */
	bool (*applies)(const void *object);

	const char *const *names;
	size_t count;	      /* of `names`, or the most that a list holds */
	unsigned int unknown; /* the value that stands in for a name from a later release */

	const struct field *fields;
	size_t length_offset; /* of a list: in the struct pointed to if `indirect`, else its own */
	size_t items_offset;
	size_t holder_size; /* of the struct that an indirect list points to */
};

/* The fields of each type, besides `type` and `time`, as members of a struct record. */
extern const struct field *const record_fields[RECORD_COUNT];

/* The struct that holds a list's length and items, or else the value. NULL if there is none. */
const void *field_value(const struct field *field, const void *object);

uint64_t field_load(const void *value, size_t size);
void field_store(void *value, size_t size, uint64_t number);
