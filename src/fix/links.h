/* The rules' attached programs. The kernel is asked for them, as a pin can be out of sight. */
#pragma once

#include "util/util.h"

#define INSTEAD                                                                                    \
	"Set TCP_NODELAY in the program; until then, 'nagleprobe try --keep' cures the "           \
	"connections that are open"

/* NULL, or why rules can't be read or changed from where this process is. */
const char *links_objection(void);

/* NULL, or why this host can't have rules. Changes nothing. */
const char *links_obstacle(void);

/* Opens the map of rules of the next link after `*id`. Returns -ENOENT after the last. */
int links_next_map(uint32_t *id);

/* Makes this program the only one, with no gap; or with -1, leaves none. Sets errno if it fails. */
bool links_replace(int program);
