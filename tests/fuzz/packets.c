/*
 * A libFuzzer target: any bytes as packets, through the parser and the rule. Each packet is copied
 * to a block of its own size, so that a read past its end is seen.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "capture/packet.h"

static const int link_types[] = { 1, 0, 101, 113, 276, 239, 258, 9 };

static void record_check(struct sink *sink, const struct record *record)
{
	(void)sink;
	assert(record->type != RECORD_STALL ||
	       (record->stall.bytes && record->stall.held_us >= 15000 &&
		record->stall.frames[0] < record->stall.frames[2]));
}

/* Before each packet: its size, its link type with the bytes cut off it, and the time since the
 * last. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct sink sink = { .put = record_check };
	struct summary summary = {};
	struct connections *connections = connections_new(&sink, &summary);
	struct packet packet = {};

	for (size_t at = 0, kept; at + 3 < size; at += 3 + kept) {
		uint8_t *copy;

		kept = MIN(bytes[at], size - at - 3);
		copy = memcpy(malloc(kept), bytes + at + 3, kept);
		packet.time_ns += (int64_t)bytes[at + 2] * bytes[at + 2] * 4000;
		packet.frame++;
		if (packet_parse(link_types[bytes[at + 1] % 8], copy, kept,
				 kept + (size_t)(bytes[at + 1] / 8) * 200, &packet) == PACKET_TCP)
			connections_add(connections, &packet);
		free(copy);
	}
	connections_finish(connections);
	return 0;
}
