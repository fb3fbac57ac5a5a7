/*
 * Plays any number of recordings as one run, with the two ends of each stall joined.
 *
 * A stall's other end can come anywhere in the input, so all of it is read first. Records wait in a
 * temporary file while their keys are sorted, and memory stays the same however many there are.
 */
#ifndef NP_RECORDING_REPLAY_H
#define NP_RECORDING_REPLAY_H

#include "recording/filter.h"
#include "recording/runs.h"

struct replay;

/* `total_bytes` is for the progress line, and 0 if unknown. */
struct replay *replay_new(uint64_t total_bytes);
void replay_free(struct replay *replay);

/* Takes over the descriptor. This and the next two fail after a message. */
bool replay_read(struct replay *replay, int fd, const char *name);

/* Call it once, after the last recording. */
const struct runs_total *replay_join(struct replay *replay);

/*
 * Sends one start, the records that pass, their findings and one summary, and counts the stalls.
 * It stops early if the sink fails, which is for the sink's owner to report.
 * `quiet` hides the progress line, for a sink that writes to the terminal all along.
 */
bool replay_play(struct replay *replay, const struct filter *filter, struct sink *sink, bool quiet,
		 uint64_t *stalls);

#endif
