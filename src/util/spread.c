#include "util/spread.h"

#define BUCKET_BITS 6
#define BUCKETS (1U << BUCKET_BITS)
#define LARGEST (((uint64_t)BUCKETS << (SPREAD_OCTAVES - 1)) - 1)

static uint64_t *octave_use(struct spread *spread, unsigned int octave)
{
	if (!spread->octaves[octave])
		spread->octaves[octave] = xalloc(BUCKETS * sizeof(uint64_t));
	return spread->octaves[octave];
}

/* Octave 0 holds the values below BUCKETS exactly; each later one spans twice the one before. */
void spread_add(struct spread *spread, uint64_t value, uint32_t count)
{
	uint64_t kept = MIN(value, LARGEST);
	unsigned int octave = kept < BUCKETS ? 0 : 64 - BUCKET_BITS - __builtin_clzll(kept);

	octave_use(spread, octave)[(octave ? kept >> (octave - 1) : kept) % BUCKETS] += count;
	spread->least = spread->count ? MIN(spread->least, value) : value;
	spread->count += count;
	spread->most = MAX(spread->most, value);
	if (__builtin_mul_overflow(value, count, &value) ||
	    __builtin_add_overflow(spread->total, value, &spread->total))
		spread->total = UINT64_MAX;
}

void spread_clear(struct spread *spread)
{
	for (unsigned int octave = 0; octave < SPREAD_OCTAVES; octave++)
		free(spread->octaves[octave]);
	*spread = (struct spread){};
}

static uint64_t bucket_middle(unsigned int octave, unsigned int bucket)
{
	uint64_t width = octave ? 1ULL << (octave - 1) : 0;

	return octave ? (BUCKETS + bucket) * width + width / 2 : bucket;
}

uint64_t spread_percentile(const struct spread *spread, unsigned int percent)
{
	uint64_t wanted = (spread->count * percent + 99) / 100, seen = 0;

	for (unsigned int octave = 0; wanted < spread->count && octave < SPREAD_OCTAVES; octave++) {
		for (unsigned int i = 0; spread->octaves[octave] && i < BUCKETS; i++) {
			seen += spread->octaves[octave][i];
			if (seen >= wanted)
				return MIN(MAX(bucket_middle(octave, i), spread->least),
					   spread->most);
		}
	}
	return spread->most;
}
