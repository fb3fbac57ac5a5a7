/* The steps of a script. Each returns the value to log, or -1 with errno set. */
#include <err.h>
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "workload.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static const struct option {
	const char *name;
	int level, number;
} options[] = {
	{ "nodelay", IPPROTO_TCP, TCP_NODELAY },      { "cork", IPPROTO_TCP, TCP_CORK },
	{ "quickack", IPPROTO_TCP, TCP_QUICKACK },    { "maxseg", IPPROTO_TCP, TCP_MAXSEG },
	{ "sndbuf", SOL_SOCKET, SO_SNDBUF },	      { "rcvbuf", SOL_SOCKET, SO_RCVBUF },
	{ "pacing", SOL_SOCKET, SO_MAX_PACING_RATE }, { "lowat", SOL_SOCKET, SO_RCVLOWAT },
};

static const struct option *option_find(const char *argument)
{
	for (size_t i = 0; i < COUNT(options); i++)
		if (!strncmp(argument, options[i].name, strlen(options[i].name)))
			return &options[i];
	errx(2, "unknown option in `%s`", argument);
}

static long step_set(struct end *end, const char *argument)
{
	const struct option *option = option_find(argument);
	int value = (int)strtol(argument + strlen(option->name), NULL, 10);

	socket_set(end_fd(end), option->level, option->number, value);
	return value;
}

static long step_get(struct end *end, const char *argument)
{
	const struct option *option = option_find(argument);
	socklen_t size = sizeof(int);
	int value;

	return getsockopt(end_fd(end), option->level, option->number, &value, &size) ? -1 : value;
}

static long receive(struct end *end, long wanted, bool quickack)
{
	static char data[1 << 16];

	for (long left = wanted; left > 0;) {
		ssize_t got;

		if (quickack)
			socket_set(end_fd(end), IPPROTO_TCP, TCP_QUICKACK, 1);
		got = read(end_fd(end), data,
			   left < (long)sizeof(data) ? left : (long)sizeof(data));
		if (got == 0)
			errno = EPIPE;
		if (got <= 0)
			return -1;
		left -= got;
	}
	return wanted;
}

static long step_read(struct end *end, const char *argument)
{
	return receive(end, strtol(argument, NULL, 10), false);
}

static long step_quickread(struct end *end, const char *argument)
{
	return receive(end, strtol(argument, NULL, 10), true);
}

static bool means_peer_gone(int error)
{
	return error == EPIPE || error == ECONNRESET || error == ENOTCONN;
}

static long step_drain(struct end *end, const char *argument)
{
	(void)argument;
	receive(end, INT64_MAX, false);
	return means_peer_gone(errno) ? 0 : -1;
}

static long step_open(struct end *end, const char *argument)
{
	(void)argument;
	socket_open(end);
	return 0;
}

static long step_close(struct end *end, const char *argument)
{
	int fd = end_fd(end);

	(void)argument;
	end->fds[end->current] = 0;
	return close(fd);
}

static long step_reset(struct end *end, const char *argument)
{
	struct linger linger = { .l_onoff = 1 };

	if (setsockopt(end_fd(end), SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)))
		return -1;
	return step_close(end, argument);
}

static long step_shutdown(struct end *end, const char *argument)
{
	(void)argument;
	return shutdown(end_fd(end), SHUT_WR);
}

static long step_tls(struct end *end, const char *argument)
{
	(void)argument;
	socket_start_tls(end_fd(end));
	return 0;
}

static long step_sleep(struct end *end, const char *argument)
{
	long ns = (long)(strtod(argument, NULL) * 1e6);

	(void)end;
	return nanosleep(&(struct timespec){ ns / 1000000000, ns % 1000000000 }, NULL);
}

/* Keeps to a fixed clock, however long the steps between take. */
static long step_tick(struct end *end, const char *argument)
{
	static uint64_t due_ns;

	(void)end;
	due_ns = (due_ns ? due_ns : now_ns()) + (uint64_t)(strtod(argument, NULL) * 1e6);
	return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME,
			       &(struct timespec){ due_ns / 1000000000, due_ns % 1000000000 },
			       NULL);
}

static long step_poll(struct end *end, const char *argument)
{
	(void)argument;
	return poll(&(struct pollfd){ .fd = end_fd(end), .events = POLLIN }, 1, -1);
}

/* Each 17 ms, until that many bytes are there. It takes none of them. */
static long look(struct end *end, long wanted, bool peeks)
{
	static char data[1 << 16];
	int there = 0;

	while (there < wanted) {
		usleep(17000);
		if (peeks)
			there = (int)recv(end_fd(end), data, sizeof(data), MSG_PEEK | MSG_DONTWAIT);
		else if (ioctl(end_fd(end), FIONREAD, &there))
			return -1;
	}
	return wanted;
}

static long step_look(struct end *end, const char *argument)
{
	return look(end, strtol(argument, NULL, 10), false);
}

static long step_peek(struct end *end, const char *argument)
{
	return look(end, strtol(argument, NULL, 10), true);
}

/* The socket stays in the set. The argument is the time to wait, or -1. */
static long step_epoll(struct end *end, const char *argument)
{
	static int set;
	struct epoll_event event = { .events = EPOLLIN };

	set = set ?: epoll_create1(0);
	epoll_ctl(set, EPOLL_CTL_ADD, end_fd(end), &event);
	return epoll_wait(set, &event, 1, (int)strtol(argument, NULL, 10));
}

static long step_on(struct end *end, const char *argument)
{
	end->current = (int)strtol(argument, NULL, 10);
	return end->current;
}

static long step_acked(struct end *end, const char *argument)
{
	int unacknowledged;

	(void)argument;
	while (!ioctl(end_fd(end), SIOCOUTQ, &unacknowledged) && unacknowledged)
		usleep(100);
	return 0;
}

static long step_pause(struct end *end, const char *argument)
{
	sigset_t resume;

	(void)argument;
	log_flush(end);
	announce("paused");
	sigemptyset(&resume);
	sigaddset(&resume, SIGUSR1);
	return sigwaitinfo(&resume, NULL) < 0 ? -1 : 0;
}

static long step_name(struct end *end, const char *argument)
{
	(void)end;
	return prctl(PR_SET_NAME, argument);
}

static long step_mark(struct end *end, const char *argument)
{
	(void)end;
	return strtol(argument, NULL, 10);
}

static const struct {
	const char *name;
	long (*run)(struct end *end, const char *argument);
	ssize_t (*send)(int fd, const char *argument);
} steps[] = {
	{ "write", .send = send_write },
	{ "read", .run = step_read },
	{ "writev", .send = send_writev },
	{ "sendmsg", .send = send_sendmsg },
	{ "sendfile", .send = send_sendfile },
	{ "splice", .send = send_splice },
	{ "uring", .send = send_uring },
	{ "quickread", .run = step_quickread },
	{ "drain", .run = step_drain },
	{ "open", .run = step_open },
	{ "close", .run = step_close },
	{ "reset", .run = step_reset },
	{ "shutdown", .run = step_shutdown },
	{ "set", .run = step_set },
	{ "get", .run = step_get },
	{ "tls", .run = step_tls },
	{ "sleep", .run = step_sleep },
	{ "tick", .run = step_tick },
	{ "poll", .run = step_poll },
	{ "look", .run = step_look },
	{ "peek", .run = step_peek },
	{ "epoll", .run = step_epoll },
	{ "on", .run = step_on },
	{ "acked", .run = step_acked },
	{ "pause", .run = step_pause },
	{ "name", .run = step_name },
	{ "mark", .run = step_mark },
};

void step_run(struct end *end, const char *name, const char *argument)
{
	uint64_t began_ns;
	size_t i = 0;
	long value;

	while (strcmp(steps[i].name, name) != 0)
		if (++i == COUNT(steps))
			errx(2, "unknown step `%s`", name);
	began_ns = now_ns();
	value = steps[i].run ? steps[i].run(end, argument) : steps[i].send(end_fd(end), argument);
	if (value < 0 && !means_peer_gone(errno))
		err(1, "port %d: %s %s", end->conversation->port, name, argument);
	end->peer_gone = value < 0;
	log_add(end, end->peer_gone ? "gone" : name, value, began_ns, now_ns());
}
