/* Where a position in a script's text is, in the file that its author wrote. */
#pragma once

#include "stack/node/heap.h"

/* `place` has the function's name, which ends at `entry`, and the script's. This adds the rest. */
void source_place(const struct heap *heap, uint64_t script, uint64_t position, uint64_t entry,
		  struct script_place *place);
