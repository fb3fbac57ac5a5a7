/* The setting that makes the fix, in the programs, libraries and runtimes that are known. */
#pragma once

#include "record/finding.h"

/* Sets `setting` and `only_by_setting`, if one is known for the code that owns the socket. */
void setting_choose(struct finding *finding);
