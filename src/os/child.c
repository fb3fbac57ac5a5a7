#include "os/child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

bool child_fork(struct child *child)
{
	int ends[2] = { -1, -1 };
	pid_t pid;

	/* Were it inherited as ignored, the kernel would throw the child's status away. */
	signal(SIGCHLD, SIG_DFL);
	pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
	if (pid < 0) {
		log_error("can't start a process: %s; raise the limit on tasks", strerror(errno));
		close(ends[0]);
	} else {
		*child = (struct child){ pid, ends[!pid] };
	}
	close(ends[!!pid]);
	return pid >= 0;
}

bool child_await(const struct child *child)
{
	return TEMP_FAILURE_RETRY(read(child->channel, &(char){ 0 }, 1)) == 1;
}

void child_release(const struct child *child)
{
	send(child->channel, "", 1, MSG_NOSIGNAL);
}

/* A later fork may have a copy of this end, so a close alone would not be seen. */
bool child_finish(const struct child *child)
{
	int status = 0;

	shutdown(child->channel, SHUT_WR);
	waitpid(child->pid, &status, 0);
	close(child->channel);
	return status;
}
