/*
 * Plays any number of recordings as one run, with the two ends of each stall joined.
 *
 * A stall's other end can come anywhere in the input, so all of it is read first. Records wait in a
 * temporary file while their keys are sorted, and memory stays the same however many there are.
 */
#pragma once

#include "record/filter.h"
#include "record/stream.h"

/*
 * Reads and joins the files; "-" is standard input. Returns NULL after a message. `quiet` hides the
 * progress line while the source runs, for a sink that writes to the terminal all along.
 */
struct source *replay_open(char *const *paths, int count, const struct filter *filter, bool quiet);
