/* Groups records into findings, in bounded memory. */
#pragma once

#include "record/finding.h"

struct findings;

struct findings *findings_new(void);
void findings_free(struct findings *findings);

/* Takes a record of any type, and ignores those that say nothing about findings. */
void findings_add(struct findings *findings, const struct record *record);

/* Equal for the connections of one program with one service, which share their findings. */
uint64_t findings_subject(const struct process *process, const struct endpoint *service,
			  enum role role);

/*
 * Whether the program of a finding from another run sent to that service in this one. If so,
 * `exchanges` is set, to 0 if they were not counted.
 */
bool findings_saw_traffic(const struct findings *findings, const struct finding *other,
			  uint64_t *exchanges);

/* Puts the findings in order, worst first, and returns how many there are. */
size_t findings_rank(struct findings *findings, uint64_t traced_us);

/* Fills in the finding of this rank. Its pointers last until the next findings_add(). */
void findings_get(const struct findings *findings, size_t rank, struct finding *finding);
