/* Finds a loopback interface for the built-in exchange. */
#pragma once

#include "util/util.h"

/*
 * Moves this process to a network namespace of its own if it may, where no firewall rule or sysctl
 * of the host applies. Returns 0, or -ENETDOWN if there is no loopback to be had.
 */
int loopback_enter(void);
