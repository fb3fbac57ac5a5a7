/* The fixed spellings of the model's values. */
#pragma once

#include "record/finding.h"

#define ENDPOINT_SIZE 56

/* An entry is NULL for a value that outputs leave out. */
extern const char *const held_by_names[NP_HELD_COUNT];
extern const char *const released_by_names[NP_RELEASED_COUNT];
extern const char *const cause_names[CAUSE_COUNT];
extern const char *const advice_names[ADVICE_COUNT];
extern const char *const impact_names[IMPACT_COUNT];
extern const char *const basis_names[BASIS_COUNT];
extern const char *const sequel_names[SEQUEL_COUNT];
extern const char *const awaited_names[AWAITED_COUNT];
extern const char *const reason_names[REASON_COUNT];
extern const char *const evidence_names[EVIDENCE_COUNT];
extern const char *const role_names[ROLE_COUNT];
extern const char *const mode_names[MODE_COUNT];
extern const char *const side_names[SIDE_COUNT];
extern const char *const step_names[STEP_COUNT];
extern const char *const wait_names[NP_WAIT_KINDS];
extern const char *const verdict_names[TRIAL_VERDICTS];
extern const char *const status_names[STATUS_COUNT];
extern const char *const record_names[RECORD_COUNT];

/* The other columns of causes.h, advice.h and impacts.h. */
extern const struct cause_entry {
	const char *title;
	enum counted counts;
	enum cause group;
	enum advice advice;
	const char *why;
} cause_table[CAUSE_COUNT];

extern const struct advice_entry {
	const char *fix;
	const char *alternatives;
} advice_table[ADVICE_COUNT];

extern const struct basis_entry {
	enum impact impact;
	const char *says;
} basis_table[BASIS_COUNT];

/* "10.0.0.1:80" or "[::1]:80"; returns `text`. */
const char *endpoint_format(const struct endpoint *endpoint, char text[ENDPOINT_SIZE]);
#define ENDPOINT(endpoint) endpoint_format(endpoint, (char[ENDPOINT_SIZE]){})
bool endpoint_parse(const char *text, struct endpoint *endpoint);

/* RFC 3339 times, as microseconds since the Unix epoch. */
#define TIMESTAMP_SIZE 40

/* "2026-01-31T12:00:01.113000Z"; returns `text`. */
const char *timestamp_format(int64_t time_us, char text[TIMESTAMP_SIZE]);

/* Takes any offset and any number of decimals, for the years 1970 to 9999. */
bool timestamp_parse(const char *text, int64_t *time_us);
