/*
 * load WORKLOAD COUNT SLICES: runs both ends on loopback, and prints the nanoseconds for each unit
 * of work in the median slice, which leaves out the moments when something else had the core.
 * It does nothing between system calls, which makes it the worst case for a tracer.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REQUEST_BYTES 12
#define REPLY_BYTES 2
#define SMALL_WRITE_BYTES 32
#define WARM_UP_SHARE 10
#define MAX_SLICES 1000

struct workload {
	const char *name;
	void (*step)(int fd);
	size_t answer_after; /* bytes; 0: the server only reads */
	bool nodelay;
	bool reconnects;
};

static char bytes[65536];

static long check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void ask(int fd)
{
	check(write(fd, bytes, REQUEST_BYTES), "write");
	if (read(fd, bytes, REPLY_BYTES) != REPLY_BYTES)
		errx(1, "no reply");
}

static void write_small(int fd)
{
	check(write(fd, bytes, SMALL_WRITE_BYTES), "write");
}

static const struct workload workloads[] = {
	{ "pingpong", ask, .answer_after = REQUEST_BYTES },
	{ "nodelay", ask, .answer_after = REQUEST_BYTES, .nodelay = true },
	{ "stream", write_small, .answer_after = 0 },
	{ "churn", ask, .answer_after = REQUEST_BYTES, .reconnects = true },
};

static int open_socket(const struct workload *workload)
{
	int fd = (int)check(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1;

	if (workload->nodelay)
		check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "TCP_NODELAY");
	return fd;
}

static void serve(const struct workload *workload, int listener)
{
	size_t size = workload->answer_after ? workload->answer_after : sizeof(bytes);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		int fd = (int)check(accept(listener, NULL, NULL), "accept");

		while (read(fd, bytes, size) > 0)
			if (workload->answer_after)
				check(write(fd, bytes, REPLY_BYTES), "write");
		close(fd);
	}
}

/* A stream that Nagle does not pack would measure something else under the same name. */
static void require_packing(int fd, long writes)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof(info);

	check(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size), "TCP_INFO");
	if (info.tcpi_data_segs_out > writes / 2)
		errx(1, "%ld writes took %u segments", writes, info.tcpi_data_segs_out);
}

static int dial(const struct workload *workload, const struct sockaddr_in *server)
{
	int fd = open_socket(workload);

	check(connect(fd, (const struct sockaddr *)server, sizeof(*server)), "connect");
	return fd;
}

static double time_slice(const struct workload *workload, const struct sockaddr_in *server, int *fd,
			 long steps)
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < steps; i++) {
		if (workload->reconnects) {
			close(*fd);
			*fd = dial(workload, server);
		}
		workload->step(*fd);
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
	       (double)steps;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double measure(const struct workload *workload, const struct sockaddr_in *server, long count,
		      long slices)
{
	int fd = dial(workload, server);
	double times[MAX_SLICES];

	time_slice(workload, server, &fd, count / WARM_UP_SHARE + 1);
	for (long i = 0; i < slices; i++)
		times[i] = time_slice(workload, server, &fd, count / slices);
	if (!workload->answer_after)
		require_packing(fd, count);
	close(fd);
	qsort(times, slices, sizeof(*times), compare);
	return times[slices / 2];
}

static int run(const struct workload *workload, long count, long slices)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = open_socket(workload);
	pid_t server;

	check(bind(listener, (struct sockaddr *)&address, size), "bind");
	check(listen(listener, SOMAXCONN), "listen");
	check(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
	server = (pid_t)check(fork(), "fork");
	if (server == 0)
		serve(workload, listener);
	printf("%.2f\n", measure(workload, &address, count, slices));
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	return 0;
}

int main(int argc, char **argv)
{
	long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
	long slices = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
	bool valid = slices > 0 && slices <= MAX_SLICES && slices <= count;

	for (size_t i = 0; valid && i < sizeof(workloads) / sizeof(*workloads); i++)
		if (!strcmp(argv[1], workloads[i].name))
			return run(&workloads[i], count, slices);
	errx(2, "usage: load pingpong|nodelay|stream|churn COUNT SLICES (1 to %d)", MAX_SLICES);
}
