/* The checks of `doctor` that need no privilege. Each prints its lines. */
#pragma once

#include "util/util.h"

/* Kernel, BTF, lockdown, capabilities and namespaces. False if they rule tracing out. */
bool checks_host(const char *btf_path);

/* The timer tick, and the settings of this network namespace that change when ACKs are sent. */
void checks_ack_settings(void);
