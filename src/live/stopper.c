#include "live/stopper.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#define GRACE_NS 1000000000ULL /* after a signal, for a slow reader to take the rest */
#define RECHECK_MS 50

enum { WATCH_QUIT, WATCH_SIGNALS, WATCH_TIME, WATCH_TARGETS };

struct stopper {
	struct stopper_config config;
	struct pollfd watched[WATCH_TARGETS + SCOPE_PIDS];
	size_t count, targets_left;
	int stopped;
	atomic_int signal;
	uint64_t signal_ns;

	bool started;
	pthread_t thread;
	struct probe *probe;
	pid_t command;
	const atomic_uint_least64_t *written;
};

static bool watch(struct stopper *stopper, int fd)
{
	if (fd >= 0)
		stopper->watched[stopper->count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
	return fd >= 0;
}

struct stopper *stopper_new(const struct stopper_config *config)
{
	struct stopper *stopper = xalloc(sizeof(*stopper));
	struct sigaction hangup;
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	/* Under nohup it stays ignored. */
	if (!config->keeps_hangup && !sigaction(SIGHUP, NULL, &hangup) &&
	    hangup.sa_handler != SIG_IGN)
		sigaddset(&stops, SIGHUP);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	stopper->config = *config;
	stopper->stopped = eventfd(0, EFD_CLOEXEC);
	if (stopper->stopped >= 0 && watch(stopper, eventfd(0, EFD_CLOEXEC)) &&
	    watch(stopper, signalfd(-1, &stops, SFD_CLOEXEC)) &&
	    watch(stopper, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)))
		return stopper;
	log_error("can't watch for the end of the trace: %s; raise 'ulimit -n'", strerror(errno));
	stopper_free(stopper);
	return NULL;
}

bool stopper_follow(struct stopper *stopper, pid_t pid)
{
	stopper->targets_left++;
	if (watch(stopper, (int)syscall(SYS_pidfd_open, pid, 0)))
		return true;
	log_error("can't follow PID %d: %s", pid, strerror(errno));
	return false;
}

static bool is_blocked(int fd)
{
	return fd > 0 && !poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 0);
}

/* Not through stdio, whose locks the blocked thread may hold. */
static void abandon_if_blocked(const struct stopper *stopper)
{
	bool blocked = is_blocked(STDERR_FILENO);

	for (size_t i = 0; i < STOPPER_OUTPUTS; i++)
		blocked |= is_blocked(stopper->config.outputs[i]);
	if (!blocked)
		return;
	if (stopper->config.abandon)
		stopper->config.abandon();
	if (stopper->command)
		kill(stopper->command, SIGTERM);
	if (!is_blocked(STDERR_FILENO))
		dprintf(STDERR_FILENO,
			"nagleprobe: stopped while nothing was reading its output. Not written: "
			"the findings, the summary, and any stall after the first %" PRIu64
			"; -o FILE would keep them\n",
			(uint64_t)*stopper->written);
	_exit(EXIT_FAILED);
}

/* Returns whether the trace is to end. */
static bool events_take(struct stopper *stopper)
{
	struct signalfd_siginfo signal;
	bool ends = false;

	if (stopper->watched[WATCH_SIGNALS].revents &&
	    read(stopper->watched[WATCH_SIGNALS].fd, &signal, sizeof(signal)) > 0 &&
	    !stopper->signal) {
		stopper->signal = (int)signal.ssi_signo;
		stopper->signal_ns = clock_ns(CLOCK_MONOTONIC);
		ends = true;
	}
	for (size_t i = WATCH_TIME; i < stopper->count; i++) {
		if (!stopper->watched[i].revents)
			continue;
		ends |= i == WATCH_TIME || !--stopper->targets_left;
		close(stopper->watched[i].fd);
		stopper->watched[i].fd = -1;
	}
	return ends;
}

static void *stopper_main(void *context)
{
	struct stopper *stopper = context;

	while (!stopper->watched[WATCH_QUIT].revents) {
		if (poll(stopper->watched, stopper->count, stopper->signal ? RECHECK_MS : -1) > 0 &&
		    events_take(stopper)) {
			probe_detach(stopper->probe);
			eventfd_write(stopper->stopped, 1);
		}
		if (stopper->signal && clock_ns(CLOCK_MONOTONIC) - stopper->signal_ns >= GRACE_NS)
			abandon_if_blocked(stopper);
	}
	return NULL;
}

int stopper_start(struct stopper *stopper, struct probe *probe, pid_t command,
		  const atomic_uint_least64_t *written)
{
	uint64_t us = stopper->config.duration_us;
	struct itimerspec end = { .it_value = { (time_t)(us / 1000000),
						(long)(us % 1000000 * 1000) } };
	sigset_t all, before;

	stopper->probe = probe;
	stopper->command = command;
	stopper->written = written;
	timerfd_settime(stopper->watched[WATCH_TIME].fd, 0, &end, NULL);
	/* Other signals stay with the thread that has their handlers. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&stopper->thread, NULL, stopper_main, stopper);
	stopper->started = !errno;
	if (errno)
		log_error("can't start a thread: %s; raise the limit on tasks", strerror(errno));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return stopper->started ? stopper->stopped : -1;
}

int stopper_signal(const struct stopper *stopper)
{
	return stopper->signal;
}

void stopper_free(struct stopper *stopper)
{
	if (stopper->started) {
		eventfd_write(stopper->watched[WATCH_QUIT].fd, 1);
		pthread_join(stopper->thread, NULL);
	}
	for (size_t i = 0; i < stopper->count; i++)
		close_fd(&stopper->watched[i].fd);
	close(stopper->stopped);
	free(stopper);
}
