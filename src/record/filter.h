/* Chooses the records that a run covers. */
#pragma once

#include "record/selection.h"

/* Zeroed, it selects everything. */
struct filter {
	uint64_t min_us;
	struct np_selection selects;
};

/* `far` is NULL, or the connection as the other end recorded it: NAT may change its ports. */
bool filter_passes(const struct filter *filter, const struct record *record,
		   const struct connection *far);

/* "php, port 80 or 443"; NULL if it selects everything. */
const char *filter_words(const struct filter *filter, char *text, size_t size);
