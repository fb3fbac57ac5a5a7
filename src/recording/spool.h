/* Bytes put by for later: in memory while they are few, then in a temporary file with no name. */
#ifndef NP_RECORDING_SPOOL_H
#define NP_RECORDING_SPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SPOOL_PIECE_LIMIT ((size_t)1 << 20)

struct spool;

struct spool *spool_new(void);
void spool_free(struct spool *spool);

uint64_t spool_size(const struct spool *spool);

/* These fail after a message, and take only bytes that have been appended. */
bool spool_append(struct spool *spool, const void *bytes, size_t size);
bool spool_read(struct spool *spool, uint64_t offset, void *bytes, size_t size);

/* The same for up to SPOOL_PIECE_LIMIT bytes, reading ahead for a caller that goes in order. */
bool spool_read_ahead(struct spool *spool, uint64_t offset, void *bytes, size_t size);

#endif
