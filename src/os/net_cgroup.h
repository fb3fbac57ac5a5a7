/*
 * Under cgroup v1, a socket takes the net_cls class and the net_prio index of any process that is
 * given a descriptor for it, and keeps them. Traffic shaping and firewalls go by those.
 */
#pragma once

#include "util/util.h"

/* Moves this process to where that one is in those two hierarchies. False if it can't be. */
bool net_cgroup_join(pid_t pid);
