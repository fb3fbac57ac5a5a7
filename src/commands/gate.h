/* The judgement of --fail-on-stall, and its reason. */
#pragma once

#include "commands/commands.h"
#include "record/finding.h"

/* Starts as zero but for the first. */
struct gate {
	enum gate_reach reach;
	uint64_t failing; /* findings */
	char worst[2 * SENTENCE_SIZE];
	char down_chain[NAME_SIZE + 2];
	bool has_known, has_ended;
	struct summary summary;
};

void gate_add(struct gate *gate, const struct record *record);

/* Gives the verdict on standard error. The run's `status` goes ahead of the gate's. */
int gate_judge(const struct gate *gate, int status);
