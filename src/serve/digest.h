/*
 * The agent's recent stalls, in bounded memory, from which it writes its findings as a recording.
 * It keeps only what the metrics' labels tell too: no PID, address, host name or sequence number.
 */
#pragma once

#include "output/metrics/metrics.h"

struct digest;

/* Feed it, and free it, through its sink. */
struct digest *digest_new(const struct metrics_config *config);
struct sink *digest_sink(struct digest *digest);

/* At most about a megabyte. */
void digest_write(struct digest *digest, uint64_t lost, FILE *out);
