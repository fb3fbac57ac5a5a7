/* A live trace that sets TCP_NODELAY half way through, on the sockets that it could cure. */
#pragma once

#include "live/session.h"
#include "trial/plan.h"

/*
 * `config` gives the time of each half as its duration. The source also sends a `trial` record for
 * each finding that was tried. NULL after a message.
 */
struct source *trial_open(const struct session_config *config, const struct trial_options *options);
