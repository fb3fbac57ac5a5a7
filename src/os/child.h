/* A fork that is tied to its parent by a socket, on which it can wait for the word to go. */
#pragma once

#include "util/util.h"

struct child {
	pid_t pid; /* 0 in the child */
	int channel;
};

/* Returns in both processes. False after a message. */
bool child_fork(struct child *child);

/* In the child. False if the parent has gone, or has finished without giving it. */
bool child_await(const struct child *child);
void child_release(const struct child *child);

/* Waits for it to end, and returns whether it failed. */
bool child_finish(const struct child *child);
