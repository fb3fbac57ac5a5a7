#include "selftest/exchange.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "timing.h"

#define REQUEST_BYTES (EXCHANGE_HEADER_BYTES + EXCHANGE_BODY_BYTES)
#define REPLY_BYTES 2
#define TIMEOUT_SECONDS 5
#define LOOK_AFTER_MS (EXCHANGE_STALL_US / 1000 + 2)

static bool option_set(int fd, int option)
{
	int on = 1;

	return setsockopt(fd, IPPROTO_TCP, option, &on, sizeof(on)) == 0;
}

/* A firewall that drops loopback traffic must not hang the exchange. */
static int socket_new(void)
{
	struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP);

	if (fd >= 0) {
		setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
		setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	}
	return fd;
}

static struct sockaddr_in loopback_address(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static int listener_open(uint16_t *port)
{
	struct sockaddr_in address = loopback_address(0);
	socklen_t size = sizeof(address);
	int fd = socket_new();

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) || listen(fd, 1) ||
	    getsockname(fd, (struct sockaddr *)&address, &size))
		return -1;
	*port = ntohs(address.sin_port);
	return fd;
}

static bool receive(int fd, size_t size, bool quickack)
{
	char bytes[REQUEST_BYTES];

	while (size) {
		ssize_t got =
			quickack && !option_set(fd, TCP_QUICKACK) ? -1 : read(fd, bytes, size);

		if (got == 0)
			errno = ECONNRESET;
		if (got <= 0)
			return false;
		size -= got;
	}
	return true;
}

static void server_run(const int *listeners, size_t count)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "server");
	for (size_t variant = 0; variant < count; variant++) {
		int fd = accept(listeners[variant], NULL, NULL);

		if (fd < 0)
			return;
		while (receive(fd, REQUEST_BYTES, variant == VARIANT_QUICKACK) &&
		       write(fd, "ok", REPLY_BYTES) == REPLY_BYTES)
			;
		close(fd);
	}
}

static bool request_send(int fd, enum variant variant)
{
	char request[REQUEST_BYTES] = "";
	struct iovec parts[] = { { request, EXCHANGE_HEADER_BYTES },
				 { request + EXCHANGE_HEADER_BYTES, EXCHANGE_BODY_BYTES } };

	if (variant == VARIANT_ONE_WRITE)
		return write(fd, request, REQUEST_BYTES) == REQUEST_BYTES;
	if (variant == VARIANT_WRITEV)
		return writev(fd, parts, ARRAY_SIZE(parts)) == REQUEST_BYTES;
	return write(fd, parts[0].iov_base, parts[0].iov_len) == EXCHANGE_HEADER_BYTES &&
	       write(fd, parts[1].iov_base, parts[1].iov_len) == EXCHANGE_BODY_BYTES;
}

static bool request_is_held(int fd)
{
	struct pollfd reply = { .fd = fd, .events = POLLIN };
	int unsent = 0;

	return poll(&reply, 1, LOOK_AFTER_MS) == 0 && ioctl(fd, SIOCOUTQNSD, &unsent) == 0 &&
	       unsent;
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static bool rounds_play(int fd, enum variant variant, struct measurement *measurement)
{
	uint64_t times_us[EXCHANGE_ROUNDS];

	for (size_t round = 0; round < EXCHANGE_ROUNDS; round++) {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		if (!request_send(fd, variant))
			return false;
		measurement->held_rounds += request_is_held(fd);
		if (!receive(fd, REPLY_BYTES, false))
			return false;
		times_us[round] = (clock_ns(CLOCK_MONOTONIC) - began_ns) / 1000;
		/* Some 5.x kernels delay ACKs only after replies in three different ticks. */
		if (times_us[round] >= EXCHANGE_STALL_US)
			measurement->slow_rounds++;
		else if (variant == VARIANT_TWO_WRITES)
			usleep(LONGEST_TICK_US);
	}
	qsort(times_us, EXCHANGE_ROUNDS, sizeof(*times_us), compare_times);
	measurement->median_us = times_us[EXCHANGE_ROUNDS / 2];
	measurement->rounds = EXCHANGE_ROUNDS;
	return true;
}

static int client_run(enum variant variant, struct measurement *measurement)
{
	struct sockaddr_in address = loopback_address(measurement->port);
	AUTO_FD fd = socket_new();

	if (fd < 0)
		return -errno;
	if ((variant == VARIANT_NODELAY && !option_set(fd, TCP_NODELAY)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    !rounds_play(fd, variant, measurement))
		return errno == EAGAIN || errno == EINPROGRESS ? -ETIMEDOUT : -errno;
	return 0;
}

int exchange_play(struct measurement *measurements, size_t count)
{
	int listeners[VARIANT_COUNT], error = 0;
	pid_t server;

	signal(SIGPIPE, SIG_IGN);
	for (size_t variant = 0; variant < count; variant++) {
		listeners[variant] = listener_open(&measurements[variant].port);
		if (listeners[variant] < 0)
			return -errno;
	}
	server = fork();
	if (server < 0)
		return -errno;
	if (server == 0) {
		server_run(listeners, count);
		_exit(0);
	}
	prctl(PR_SET_NAME, "client");
	for (size_t variant = 0; variant < count && !error; variant++)
		error = client_run(variant, &measurements[variant]);
	if (error)
		kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	return error;
}

void exchange_repeat(void)
{
	uint16_t port = 0;
	int listener = listener_open(&port), fd;
	struct sockaddr_in address = loopback_address(port);

	if (listener >= 0 && !fork()) {
		server_run(&listener, 1);
		_exit(0);
	}
	prctl(PR_SET_NAME, "client");
	fd = socket_new();
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return;
	while (request_send(fd, VARIANT_TWO_WRITES) && receive(fd, REPLY_BYTES, false))
		;
}
