/* The write patterns of a finding's stalls, and the places in the code that made them. */
#pragma once

#include "record/finding.h"

#define PATTERN_CANDIDATES 4

/* Zeroed, each of these is empty. */
struct pattern_poll {
	struct {
		struct write_pattern pattern;
		uint64_t votes;
	} candidates[PATTERN_CANDIDATES];
};

struct sites {
	struct pattern_poll patterns; /* of all the stalls, with a stack or not */
	size_t count;
	struct site_tally {
		struct site site;
		struct pattern_poll patterns;
	} * each;
	char *note;
};

void sites_add(struct sites *sites, const struct stall *stall);
void sites_clear(struct sites *sites);

/* Fills in the sites, the stacks and their note, and the write pattern of those stacks. */
void sites_report(const struct sites *sites, struct finding *finding);
