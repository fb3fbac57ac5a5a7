#include "trial/helper.h"

#include <sys/file.h>

#include "os/foreign.h"

/* Only root and the process's own user can open this folder, so nobody else can hold the lock. */
enum access access_take(pid_t pid)
{
	static uint8_t taken[NP_PID_LIMIT / 8];
	uint8_t *byte = &taken[pid % NP_PID_LIMIT / 8], bit = 1 << pid % 8;
	int folder;

	if (!foreign_is_reachable(pid))
		return ACCESS_NO_PTRACE;
	folder = *byte & bit ? -1
			     : open(FORMAT("/proc/%d/fd", pid), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		close(folder);
		return ACCESS_TAKEN;
	}
	*byte |= bit;
	return ACCESS_GRANTED;
}

bool access_report(enum access access, pid_t pid)
{
	if (access == ACCESS_NO_PTRACE)
		log_error("nothing was changed: a trial needs ptrace access to PID %d. Run it with "
			  "sudo, or add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH; "
			  "kernel.yama.ptrace_scope must be below 3, and a seccomp profile must "
			  "allow pidfd_getfd",
			  pid);
	else if (access == ACCESS_TAKEN)
		log_error("nothing was changed: another trial is already running on PID %d; wait "
			  "for it to end",
			  pid);
	else if (access == ACCESS_OTHER_CLASS)
		log_error("nothing was changed: the sockets of PID %d would lose their net_cls and "
			  "net_prio, as nagleprobe can't join that cgroup. Run it as root where "
			  "those cgroup v1 hierarchies are mounted and writable",
			  pid);
	return access == ACCESS_GRANTED;
}
