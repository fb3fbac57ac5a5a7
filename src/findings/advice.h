/* Chooses what a finding tells its reader to change. */
#pragma once

#include "record/finding.h"

/* The cause of a finding that counts writes, or CAUSE_OTHER for traffic that needs no word. */
enum cause advice_traffic_cause(const struct np_traffic *traffic);

/* `contested`: the finding is harmless, but another tells the same program to change. */
void advice_choose(struct finding *finding, bool contested);
