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
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define PORT 7010
#define REQUEST_BYTES 12
#define REPLY_BYTES 2
#define SMALL_WRITE_BYTES 32
#define WRITES_PER_READ 500
#define ETHERNET_MSS 1460
#define WARM_UP_SHARE 10
#define MAX_SLICES 1000

struct run {
	struct sockaddr_in address;
	bool nodelay;
	int listener;
	int client;
	int reader; /* the stream's other end */
	long writes;
};

struct workload {
	const char *name;
	void (*begin)(struct run *run);
	void (*step)(struct run *run);
	bool nodelay;
};

static char bytes[65536];

static long check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void set_option(int fd, int name, int value)
{
	check(setsockopt(fd, IPPROTO_TCP, name, &value, sizeof(value)), "setsockopt");
}

static int open_socket(const struct run *run)
{
	int fd = (int)check(socket(AF_INET, SOCK_STREAM, 0), "socket");

	if (run->nodelay)
		set_option(fd, TCP_NODELAY, 1);
	return fd;
}

static void dial(struct run *run)
{
	run->client = open_socket(run);
	check(connect(run->client, (struct sockaddr *)&run->address, sizeof(run->address)),
	      "connect");
}

static void answer_for_ever(int listener)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		int fd = (int)check(accept(listener, NULL, NULL), "accept");

		while (read(fd, bytes, REQUEST_BYTES) > 0)
			check(write(fd, bytes, REPLY_BYTES), "write");
		close(fd);
	}
}

static void begin_asking(struct run *run)
{
	if (check(fork(), "fork") == 0)
		answer_for_ever(run->listener);
	dial(run);
}

/* Over an accepted socket, which costs a tracer more than one of a pair. */
static void begin_unix(struct run *run)
{
	struct sockaddr_un address = { AF_UNIX, "\0load" };
	int listener = (int)check(socket(AF_UNIX, SOCK_STREAM, 0), "socket");

	check(bind(listener, (struct sockaddr *)&address, sizeof(address)), "bind");
	check(listen(listener, 1), "listen");
	if (check(fork(), "fork") == 0)
		answer_for_ever(listener);
	run->client = (int)check(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
	check(connect(run->client, (struct sockaddr *)&address, sizeof(address)), "connect");
}

static void ask(struct run *run)
{
	check(write(run->client, bytes, REQUEST_BYTES), "write");
	if (read(run->client, bytes, REPLY_BYTES) != REPLY_BYTES)
		errx(1, "no reply");
}

static void ask_anew(struct run *run)
{
	close(run->client);
	dial(run);
	ask(run);
}

/*
 * With a reader of its own, or with pacing, the scheduler would decide how well the writes pack,
 * and a tracer that changed the packing could seem to cost anything.
 */
static void begin_stream(struct run *run)
{
	set_option(run->listener, TCP_MAXSEG, ETHERNET_MSS);
	dial(run);
	check(setsockopt(run->client, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno")), "reno");
	run->reader = (int)check(accept(run->listener, NULL, NULL), "accept");
	set_option(run->reader, TCP_QUICKACK, 0);
}

static void write_small(struct run *run)
{
	check(write(run->client, bytes, SMALL_WRITE_BYTES), "write");
	if (++run->writes % WRITES_PER_READ)
		return;
	check(read(run->reader, bytes, sizeof(bytes)), "read");
	set_option(run->reader, TCP_QUICKACK, 0);
}

static const struct workload workloads[] = {
	{ "pingpong", begin_asking, ask, false },
	{ "nodelay", begin_asking, ask, true },
	{ "unix", begin_unix, ask, false },
	{ "churn", begin_asking, ask_anew, false },
	{ "stream", begin_stream, write_small, false },
};

/* A stream that Nagle does not pack would measure something else under the same name. */
static void require_packing(const struct run *run)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof(info);

	check(getsockopt(run->client, IPPROTO_TCP, TCP_INFO, &info, &size), "TCP_INFO");
	if (info.tcpi_data_segs_out > run->writes / 10)
		errx(1, "%ld writes took %u segments", run->writes, info.tcpi_data_segs_out);
}

static double time_slice(const struct workload *workload, struct run *run, long steps)
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < steps; i++)
		workload->step(run);
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
	       (double)steps;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static int measure(const struct workload *workload, long count, long slices)
{
	struct run run = { .address = { .sin_family = AF_INET,
					.sin_port = htons(PORT),
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK) },
			   .nodelay = workload->nodelay };
	socklen_t size = sizeof(run.address);
	double times[MAX_SLICES];

	run.listener = open_socket(&run);
	check(bind(run.listener, (struct sockaddr *)&run.address, size), "bind");
	check(listen(run.listener, SOMAXCONN), "listen");
	workload->begin(&run);
	time_slice(workload, &run, count / WARM_UP_SHARE + 1);
	for (long i = 0; i < slices; i++)
		times[i] = time_slice(workload, &run, count / slices);
	if (run.writes)
		require_packing(&run);
	qsort(times, slices, sizeof(*times), compare);
	printf("%.2f\n", times[slices / 2]);
	return 0;
}

int main(int argc, char **argv)
{
	long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
	long slices = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
	bool valid = slices > 0 && slices <= MAX_SLICES && slices <= count;

	for (size_t i = 0; valid && i < sizeof(workloads) / sizeof(*workloads); i++)
		if (!strcmp(argv[1], workloads[i].name))
			return measure(&workloads[i], count, slices);
	errx(2, "usage: load pingpong|nodelay|unix|stream|churn COUNT SLICES (1 to %d)",
	     MAX_SLICES);
}
