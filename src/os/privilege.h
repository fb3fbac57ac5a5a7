/* Who this process acts for, and what it may still do. */
#pragma once

#include "util/util.h"

/* True if this is root acting for another user, who ran sudo. */
bool privilege_invoker(uid_t *uid, gid_t *gid);

/* True if this capability, such as CAP_BPF, is in effect. */
bool privilege_has(int capability);

/* True if the capabilities that tracing needs are in effect. */
bool privilege_can_trace(void);

/*
 * For a child about to run COMMAND: becomes the user who ran sudo, if one did, and leaves none of
 * the tracer's own capabilities to it. Returns 0 or a negative errno. A change of user
 * clears PR_SET_PDEATHSIG, so set that afterwards.
 */
int privilege_become_invoker(void);

struct privilege_needs {
	bool read_processes; /* other users' mappings and files, for stacks */
	bool change_sockets; /* other users' descriptors, for a trial */
	bool write_files;    /* to open the output file again */
	bool open_kprobes;   /* at each spell */
	bool signal_command; /* to stop a COMMAND that runs as another user */
};

/* Once the probes are attached: gives up for good every capability that is no longer needed. */
void privilege_drop(struct privilege_needs needs);
