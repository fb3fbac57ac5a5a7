#include "live/options.h"

#define ENOUGH_STALLS 3

void option_watch_hear(struct option_watch *watch, const struct record *record, int64_t now_us)
{
	const struct stall *stall = &record->stall;
	struct option_look *look;
	uint32_t port;

	if (record->type != RECORD_STALL || stall->cause != CAUSE_DELAYED_ACK || !stall->peer)
		return;
	port = connection_service(&stall->connection)->port << 1 | stall->connection.role;
	look = &watch->looks[port % ARRAY_SIZE(watch->looks)];
	if (look->port != port || (look->stalls < ENOUGH_STALLS && look->until_us <= now_us))
		*look = (struct option_look){ .port = port, .since_us = now_us };
	if (stall->peer->quickack || stall->peer->reason == REASON_QUICKACK_OPTION)
		look->since_us = INT64_MAX;
	look->stalls += record->time_us > look->since_us;
	look->until_us = look->stalls < ENOUGH_STALLS ? now_us + OPTION_LOOK_US : 0;
	if (look->since_us == INT64_MAX)
		look->until_us = INT64_MAX;
}

bool option_watch_is_wanted(const struct option_watch *watch, int64_t now_us)
{
	for (size_t i = 0; i < ARRAY_SIZE(watch->looks); i++)
		if (watch->looks[i].until_us > now_us)
			return true;
	return false;
}
