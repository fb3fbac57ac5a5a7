/*
 * When a trace wants to see TCP_QUICKACK being set. It looks after the first delayed ACK of each
 * service, and goes on only where the option is in use. No I/O and no clock.
 */
#pragma once

#include "record/model.h"

struct option_watch {
	struct option_look {
		uint32_t port,
			stalls; /* in a row, which began while it looked and showed no option */
		int64_t since_us, until_us;
	} looks[256]; /* one can push out another */
};

void option_watch_hear(struct option_watch *watch, const struct record *record, int64_t now_us);
bool option_watch_is_wanted(const struct option_watch *watch, int64_t now_us);
