/*
 * The witness: one line for each step, kept in memory until the timing no longer matters.
 * port side client-port pid tid step value unsent-bytes began-ns ended-ns
 */
#include <err.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "workload.h"

#define LINE_SIZE 160

/* The clock of packet captures and of nagleprobe's records. */
uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void log_add(struct end *end, const char *step, long value, uint64_t began_ns, uint64_t ended_ns)
{
	int unsent = 0;

	if (end->conversation->quiet)
		return;
	if (end_fd(end) > 0)
		ioctl(end_fd(end), SIOCOUTQNSD, &unsent);
	if (end->log_size - end->log_used < LINE_SIZE) {
		end->log_size = 2 * end->log_size + 65536;
		end->log = realloc(end->log, end->log_size);
		if (!end->log)
			err(1, "memory");
	}
	end->log_used += snprintf(
		end->log + end->log_used, LINE_SIZE,
		"%d %s %d %d %d %s %ld %d %" PRIu64 " %" PRIu64 "\n", end->conversation->port,
		end->side == CLIENT ? "client" : "server", end->client_ports[end->current],
		getpid(), gettid(), step, value, unsent, began_ns, ended_ns);
}

/* One write, so that the lines of processes that share the output stay whole. */
void log_flush(struct end *end)
{
	if (end->log_used &&
	    write(STDOUT_FILENO, end->log, end->log_used) != (ssize_t)end->log_used)
		err(1, "log");
	end->log_used = 0;
}

void announce(const char *word)
{
	dprintf(STDOUT_FILENO, "# %s %d\n", word, getpid());
}
