/* Sorts any number of items of one size in a fixed amount of memory. */
#ifndef NP_RECORDING_SORTER_H
#define NP_RECORDING_SORTER_H

#include <stdbool.h>
#include <stddef.h>

#ifndef SORT_BATCH
#define SORT_BATCH 200000
#endif

struct sorter;

/* `batch` items are held in memory at once; the rest wait in a temporary file. */
struct sorter *sorter_new(size_t item_size, size_t batch,
			  int (*compare)(const void *, const void *));
void sorter_free(struct sorter *sorter);

void sorter_add(struct sorter *sorter, const void *item);

/* Copies out the next item in order; false after the last. Add nothing after the first call. */
bool sorter_next(struct sorter *sorter, void *item);

/* True if the temporary file failed, which has had its message. Items are then missing. */
bool sorter_failed(const struct sorter *sorter);

#endif
