#include "recording/parcel.h"

#include <assert.h>
#include <string.h>

#define WORD sizeof(uint64_t)
#define GROUP (8 * WORD) /* as many words as one byte has bits to mark */

void parcel_clear(struct parcel *parcel)
{
	memset(parcel, 0, offsetof(struct parcel, words));
}

void *parcel_alloc(struct parcel *parcel, size_t size)
{
	size_t words = (size + WORD - 1) / WORD;
	uint64_t *room = parcel->words + parcel->used;

	assert(words <= PARCEL_WORDS - parcel->used);
	parcel->used += words;
	return memset(room, 0, words * WORD);
}

size_t parcel_pack(const struct parcel *parcel, uint8_t *packed)
{
	size_t size = offsetof(struct parcel, words) + parcel->used * WORD;
	uint8_t *out = packed, *marks = packed;

	for (size_t at = 0; at < size; at += WORD) {
		uint64_t word;

		if (at % GROUP == 0) {
			marks = out++;
			*marks = 0;
		}
		memcpy(&word, (const char *)parcel + at, WORD);
		if (word) {
			*marks |= 1 << (at % GROUP / WORD);
			memcpy(out, &word, WORD);
			out += WORD;
		}
	}
	return out - packed;
}

void parcel_unpack(struct parcel *parcel, const uint8_t *packed, size_t size)
{
	const uint8_t *end = packed + size;

	for (size_t at = 0; packed < end; at += GROUP) {
		char *group = (char *)parcel + at;
		size_t room = sizeof(*parcel) - at;

		memset(group, 0, room < GROUP ? room : GROUP);
		for (unsigned int marks = *packed++; marks; marks &= marks - 1, packed += WORD)
			memcpy(group + __builtin_ctz(marks) * WORD, packed, WORD);
	}
}
