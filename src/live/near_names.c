#include "live/census.h"

#include <ctype.h>

#include "os/procfs.h"

#define SHORTEST_PART 3

struct search {
	const struct np_selection *selection;
	bool found;
	char *near;
};

/* Levenshtein's, whatever the case. */
static size_t distance(const char *a, const char *b)
{
	size_t row[HOST_SIZE], length = strnlen(b, HOST_SIZE - 1);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replaced = diagonal + (tolower((unsigned char)*a) !=
						      tolower((unsigned char)b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(MIN(row[j], row[j - 1]) + 1, replaced);
		}
	}
	return row[length];
}

static bool is_near(const char *a, const char *b)
{
	size_t shorter = MIN(strlen(a), strlen(b));

	return distance(a, b) <= (shorter > 4 ? 2 : 1) ||
	       (shorter >= SHORTEST_PART && (strcasestr(a, b) || strcasestr(b, a)));
}

void near_names_add(char near[NEAR_NAMES_SIZE], const char *wanted, const char *name)
{
	const char *quoted = FORMAT("'%s'", name);

	if (*name && strlen(near) + strlen(quoted) < NEAR_NAMES_SIZE / 2 && is_near(wanted, name) &&
	    !strstr(near, quoted))
		text_append(near, NEAR_NAMES_SIZE, "%s%s", *near ? ", " : "", quoted);
}

static void consider(const char *comm, void *context)
{
	struct search *search = context;
	char wanted[NAME_SIZE];

	search->found |= selection_has_comm(search->selection, comm);
	for (size_t i = 0; i < search->selection->comm_count; i++)
		near_names_add(search->near,
			       text_from_bytes((const char *)search->selection->comms[i].bits,
					       NP_COMM_LEN, wanted, sizeof(wanted)),
			       comm);
}

bool comm_is_running(const struct np_selection *selection, char near[NEAR_NAMES_SIZE])
{
	struct search search = { .selection = selection, .near = near };

	*near = '\0';
	procfs_each_comm(consider, &search);
	return search.found;
}
