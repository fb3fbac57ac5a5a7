/* Reaches the sockets of other processes. */
#pragma once

#include "record/model.h"

/* Whether this process may take that one's descriptors. One that has exited is no obstacle. */
bool foreign_is_reachable(pid_t pid);

/*
 * Returns a copy of the descriptor if it is still that socket, or a negative errno. Close it soon:
 * until then, the program's own close() does not end the connection.
 */
int foreign_borrow(pid_t pid, int descriptor, uint64_t inode);

/* On such a copy. Returns 1 if that changed it, 0 if it was so already, or a negative errno. */
int foreign_set_nodelay(pid_t pid, int descriptor, uint64_t inode, int value);

/* A TCP socket that some process has a descriptor for. */
struct tcp_entry {
	uint64_t inode;
	struct endpoint local, remote;
	bool listens;
};

/* Lists those of the process's network namespace. */
void foreign_each_tcp(pid_t pid, void (*visit)(void *context, const struct tcp_entry *entry),
		      void *context);

/* Those of every network namespace that a process is in. */
void foreign_each_tcp_anywhere(void (*visit)(void *context, const struct tcp_entry *entry),
			       void *context);

/* Looks for sockets among the descriptors of processes. */
struct socket_search {
	/* Returns true once that socket is to be sought no more. */
	bool (*found)(struct socket_search *search, pid_t pid, int descriptor, const void *note);
	struct sought *sought; /* NULL once there is none */
};

/* `note` is copied, and given to `found`. */
void search_add(struct socket_search *search, uint64_t inode, const void *note, size_t size);

/* `context` is the search, so that this also fits procfs_each_process(). */
void search_in(pid_t pid, void *context);
void search_clear(struct socket_search *search);

/* Sets TCP_NODELAY on a process's listeners on this port, and returns on how many it is now set. */
unsigned int foreign_set_listeners(pid_t pid, uint16_t port);

/*
 * Under cgroup v1, a socket takes the net_cls class and the net_prio index of any process that is
 * given a descriptor for it, and keeps them. Traffic shaping and firewalls go by those.
 */
/* Moves this process to where that one is in those two hierarchies. False if it can't be. */
bool net_cgroup_join(pid_t pid);
