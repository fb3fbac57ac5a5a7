/* The setting that makes the fix, in the programs and runtimes that can be told by name. */
#ifndef NP_FINDINGS_SETTINGS_H
#define NP_FINDINGS_SETTINGS_H

#include "record/finding.h"

/* NULL if none is known for this writer and cause. */
const char *setting_find(const struct finding *finding);

/* What to run so that the frames of its stacks get names; NULL if nothing is needed or known. */
const char *setting_for_names(const struct finding *finding);

#endif
