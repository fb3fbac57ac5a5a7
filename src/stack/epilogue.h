/* Finds the caller in code that has neither unwinding rules nor a frame pointer, as musl's. */
#pragma once

#include "stack/memory.h"
#include "stack/step.h"

/* Follows the instructions to the function's return. False, and no move, unless all are known. */
bool cursor_step_by_code(struct cursor *cursor, const struct memory *memory);
