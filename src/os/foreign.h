/* Reaches the sockets of other processes. */
#ifndef NP_OS_FOREIGN_H
#define NP_OS_FOREIGN_H

#include <sys/types.h>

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

/* Lists a process's sockets, until `visit` returns false. */
void foreign_each_socket(pid_t pid, bool (*visit)(void *context, int descriptor, uint64_t inode),
			 void *context);

/* A TCP socket that some process has a descriptor for. */
struct tcp_entry {
	uint64_t inode;
	struct endpoint local, remote;
	bool listens;
};

/* Lists those of the process's network namespace. */
void foreign_each_tcp(pid_t pid, void (*visit)(void *context, const struct tcp_entry *entry),
		      void *context);

/* Sets TCP_NODELAY on a process's listeners on this port, and returns on how many it is now set. */
unsigned int foreign_set_listeners(pid_t pid, uint16_t port);

#endif
