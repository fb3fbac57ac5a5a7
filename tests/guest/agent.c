/*
 * Process 1 of a guest: starts and signals programs for the tests, which run on the host.
 *
 * It reads "run JOB" and "kill PID SIGNAL" from the console. JOB is a folder in the shared one,
 * with the files argv and env (strings that end in NUL) and stdin. The agent adds stdout, stderr
 * and pid, and status once the program has ended: its exit status, or minus the signal.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS 256
#define MAX_STRINGS 1024

struct job {
	pid_t pid;
	char name[64];
};

/* The newline tells the host that the number is whole. */
static void number_write(const char *job, const char *name, int number)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", job, name);
	file = fopen(path, "we");
	if (!file || fprintf(file, "%d\n", number) < 0 || fclose(file))
		warn("%s", path);
}

static void strings_read(const char *path, char *strings[MAX_STRINGS])
{
	FILE *file = fopen(path, "re");
	size_t count = 0, size = 0;

	if (!file)
		err(127, "%s", path);
	while (count < MAX_STRINGS - 1 && getdelim(&strings[count], &size, 0, file) > 0) {
		count++;
		size = 0;
	}
	strings[count] = NULL;
	fclose(file);
}

static void redirect(int fd, const char *path, int flags)
{
	if (dup2(open(path, flags | O_CLOEXEC, 0644), fd) < 0)
		err(127, "%s", path);
}

static void job_exec(const char *name)
{
	static char *argv[MAX_STRINGS], *env[MAX_STRINGS];
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	if (chdir(name))
		err(127, "%s", name);
	redirect(STDIN_FILENO, "stdin", O_RDONLY);
	redirect(STDOUT_FILENO, "stdout", O_WRONLY | O_APPEND);
	redirect(STDERR_FILENO, "stderr", O_WRONLY | O_APPEND);
	strings_read("argv", argv);
	strings_read("env", env);
	environ = env;
	if (argv[0])
		execvp(argv[0], argv);
	err(127, "%s", argv[0]);
}

static struct job *job_find(struct job *jobs, pid_t pid)
{
	for (int i = 0; i < MAX_JOBS; i++)
		if (jobs[i].pid == pid)
			return &jobs[i];
	return NULL;
}

static void job_start(struct job *jobs, const char *name)
{
	struct job *job = job_find(jobs, 0);

	if (!job)
		errx(1, "too many jobs");
	snprintf(job->name, sizeof(job->name), "%s", name);
	job->pid = fork();
	if (job->pid < 0)
		err(1, "fork");
	if (job->pid == 0)
		job_exec(name);
	number_write(name, "pid", job->pid);
}

static void jobs_reap(struct job *jobs)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		struct job *job = job_find(jobs, pid);

		if (!job)
			continue;
		number_write(job->name, "status",
			     WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
		job->pid = 0;
	}
}

/* The console is a terminal, so each read gives one line. */
static void request_serve(struct job *jobs)
{
	char line[64] = "", *rest;

	if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
		err(1, "console");
	line[strcspn(line, "\n")] = 0;
	if (!strncmp(line, "run ", 4)) {
		job_start(jobs, line + 4);
	} else if (!strncmp(line, "kill ", 5)) {
		pid_t pid = (pid_t)strtol(line + 5, &rest, 10);

		kill(pid, (int)strtol(rest, NULL, 10));
	}
}

int main(int argc, char **argv)
{
	struct pollfd fds[] = { { .fd = STDIN_FILENO, .events = POLLIN }, { .events = POLLIN } };
	static struct job jobs[MAX_JOBS];
	struct signalfd_siginfo info;
	sigset_t child;

	if (argc != 2 || chdir(argv[1]))
		errx(2, "usage: agent SHARED-FOLDER");
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	fds[1].fd = signalfd(-1, &child, SFD_CLOEXEC);
	puts("agent ready");
	fflush(stdout);
	while (poll(fds, 2, -1) > 0) {
		if (fds[0].revents)
			request_serve(jobs);
		if (fds[1].revents && read(fds[1].fd, &info, sizeof(info)) > 0)
			jobs_reap(jobs);
	}
	err(1, "poll");
}
