#include "live/command.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "os/privilege.h"

#define POLL_MS 5
#define GRACE_MS 500
#define PATIENCE_MS 3000
#define SIGNAL_STATUS 128

static bool report_failure(const char *name, int error)
{
	log_error("can't run '%s': %s; check its path and that it is executable", name,
		  strerror(error));
	return false;
}

/* The usual reasons not to start, found before anything is loaded or an old recording emptied. */
static bool is_runnable(const char *name)
{
	const char *folders = getenv("PATH");

	if (strchr(name, '/'))
		return !access(name, X_OK) || report_failure(name, errno);
	if (!folders)
		return true;
	do {
		size_t length = strcspn(folders, ":");

		if (!access(FORMAT("%.*s%s%s", (int)length, folders, length ? "/" : "", name),
			    X_OK))
			return true;
		folders += length;
	} while (*folders++);
	return report_failure(name, ENOENT);
}

/* If the tracer dies first, the channel closes and the command never runs. */
static __attribute__((noreturn)) void command_run(const struct command *command)
{
	int error;

	if (!child_await(&command->child))
		_exit(EXIT_FAILED);
	error = -privilege_become_invoker();
	if (!error) {
		execvp(command->argv[0], command->argv);
		error = errno;
	}
	send(command->child.channel, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(EXIT_FAILED);
}

bool command_fork(struct command *command, char **argv)
{
	command->argv = argv;
	if (!is_runnable(argv[0]) || !child_fork(&command->child))
		return false;
	if (!command->child.pid)
		command_run(command);
	return true;
}

bool command_start(struct command *command)
{
	int error;

	child_release(&command->child);
	if (TEMP_FAILURE_RETRY(read(command->child.channel, &error, sizeof(error))) !=
	    sizeof(error))
		return true;
	return report_failure(command->argv[0], error);
}

static bool ends_within(pid_t pid, int ms, int *status)
{
	while (!waitpid(pid, status, WNOHANG)) {
		ms -= POLL_MS;
		if (ms < 0)
			return false;
		usleep(POLL_MS * 1000);
	}
	return true;
}

int command_finish(struct command *command, int stop_signal, bool is_due)
{
	pid_t pid = command->child.pid;
	int status = 0;

	if (!pid)
		return 0;
	command->child.pid = 0;
	close(command->child.channel);
	if (ends_within(pid, 0, &status)) {
		if (WIFEXITED(status))
			return WEXITSTATUS(status);
		return WTERMSIG(status) == stop_signal ? 0 : SIGNAL_STATUS + WTERMSIG(status);
	}
	/* A terminal sends Ctrl-C to the command too, which may be cleaning up. */
	if (stop_signal == SIGINT && ends_within(pid, GRACE_MS, &status))
		return 0;
	if (is_due)
		log_warning("-d is over, so '%s' is being ended with SIGTERM; to let it finish, "
			    "leave out -d or raise it",
			    command->argv[0]);
	kill(pid, SIGTERM);
	if (!ends_within(pid, PATIENCE_MS, &status))
		log_warning("'%s' (%d) was asked to end and is still running", command->argv[0],
			    pid);
	return 0;
}
