/* What /proc says of a process. Not for events: they carry their own identity. */
#pragma once

#include "record/model.h"

struct procfs_status {
	pid_t process; /* differs from the PID asked for if that is a thread's */
	pid_t parent;
	char comm[NAME_SIZE];
};

bool procfs_status(pid_t pid, struct procfs_status *status);

/* The file name of its executable, or "". */
const char *procfs_exe(pid_t pid, char name[NAME_SIZE]);

/* The inode of its network namespace, or 0. */
ino_t procfs_netns(pid_t pid);

void procfs_each_process(void (*visit)(pid_t pid, void *context), void *context);

/* Calls `visit` with the name of each thread of each process. */
void procfs_each_comm(void (*visit)(const char *comm, void *context), void *context);

/* Whether this process is in another namespace of that kind than the host's own. */
bool procfs_in_user_namespace(void);
bool procfs_in_pid_namespace(void);
bool kernel_has_name(const char *name); /* of a type or a function, in its BTF */
