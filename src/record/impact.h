/* Decides whether a hold cost anyone time. */
#pragma once

#include "record/model.h"

/* Sets `impact` and `basis` from the stall's other fields. */
void impact_judge(struct stall *stall);

/* Whether the writer kept writing up to the release, and so can't have waited for the bytes. */
bool impact_wrote_throughout(const struct stall *stall);

/* Whether the peer's answer came soon enough to show, by itself, that it had been waiting. */
bool impact_was_answered(const struct stall *stall);
