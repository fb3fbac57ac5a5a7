/* Helps with a --comm that names no process. */
#pragma once

#include "record/selection.h"

#define NEAR_NAMES_SIZE 256

/* True if a running process or thread is selected. If not, lists the names most like those asked
 * for. */
bool comm_is_running(const struct np_selection *selection, char near[NEAR_NAMES_SIZE]);

/* Adds `name` to the list if it is like the one that was wanted. */
void near_names_add(char near[NEAR_NAMES_SIZE], const char *wanted, const char *name);
