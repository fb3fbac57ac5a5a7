/* The setting that makes the fix, in the programs, libraries and runtimes that are known. */
#ifndef NP_FINDINGS_SETTINGS_H
#define NP_FINDINGS_SETTINGS_H

#include "record/finding.h"

/* Sets `setting` and `only_by_setting`, if one is known for the code that owns the socket. */
void setting_choose(struct finding *finding);

#endif
