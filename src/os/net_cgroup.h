/*
 * Under cgroup v1, a socket takes the net_cls class and the net_prio index of any process that is
 * given a descriptor for it, and keeps them. Traffic shaping and firewalls go by those.
 */
#ifndef NP_OS_NET_CGROUP_H
#define NP_OS_NET_CGROUP_H

#include <stdbool.h>
#include <sys/types.h>

/* Moves this process to where that one is in those two hierarchies. False if it can't be. */
bool net_cgroup_join(pid_t pid);

#endif
