/* Chooses what a finding tells its reader to change. */
#pragma once

#include "record/finding.h"

/* The cause of a finding that counts writes, or CAUSE_OTHER for traffic that needs no word. */
enum cause advice_traffic_cause(const struct np_traffic *traffic);

/* `contested`: the finding is harmless, but another tells the same program to change. */
void advice_choose(struct finding *finding, bool contested);

/* Sets `setting` and `only_by_setting`, if one is known for the code that owns the socket. */
void setting_choose(struct finding *finding);
