/* Loads one back end's object, or says why the kernel would not. */
#pragma once

#include "live/probe/object.h"

/* Leaves it with nothing attached. */
bool object_load(struct object *object, char problem[PROBE_PROBLEM_SIZE]);
