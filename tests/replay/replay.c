/*
 * Linked in place of nagleprobe's probes: takes their events from the pipe that $TAPE names, and
 * sets the clocks to those of the recorded run. The end of the pipe is a Ctrl-C.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tape.h"
#include "util/util.h"

__typeof__(clock_gettime) __real_clock_gettime;

static struct probe {
	int fd;
	struct tape_start start;
	struct tape_end end;
	_Atomic int64_t ahead_ns; /* of this host's monotonic clock */
} played;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	int64_t now;

	__real_clock_gettime(CLOCK_MONOTONIC, time);
	now = time->tv_sec * NS(SECOND) + time->tv_nsec + played.ahead_ns +
	      (clock == CLOCK_REALTIME ? played.start.epoch_ns : 0);
	*time = (struct timespec){ now / NS(SECOND), now % NS(SECOND) };
	return 0;
}

static void clock_set(uint64_t time_ns)
{
	played.ahead_ns += (int64_t)(time_ns - clock_ns(CLOCK_MONOTONIC));
}

static bool bytes_read(void *out, size_t size)
{
	for (ssize_t got; size; size -= got, out = (char *)out + got)
		if ((got = read(played.fd, out, size)) <= 0)
			return false;
	return true;
}

struct probe *probe_open(const struct probe_config *config, char problem[PROBE_PROBLEM_SIZE])
{
	(void)config;
	played.fd = open(getenv("TAPE") ?: "", O_RDONLY | O_CLOEXEC);
	if (!bytes_read(&played.start, sizeof(played.start))) {
		problem_set(problem, "$TAPE is no tape");
		return NULL;
	}
	clock_set(played.start.head.time_ns);
	return &played;
}

/* Says that more are waiting, so that nothing pauses, and the correlator goes by their times. */
bool probe_drain(struct probe *probe, probe_event_fn *handle, void *context)
{
	struct np_header event[32] = {};

	while (event->type != TAPE_BATCH_END) {
		if (!poll(&(struct pollfd){ .fd = probe->fd, .events = POLLIN }, 1, 0))
			return false;
		if (!bytes_read(event, sizeof(*event))) {
			kill(getpid(), SIGINT);
			return false;
		}
		if (event->type >= TAPE_TYPES || tape_sizes[event->type] - 1 >= sizeof(event) ||
		    tape_sizes[event->type] != probe->start.sizes[event->type] ||
		    !bytes_read(event + 1, tape_sizes[event->type] - sizeof(*event)))
			errx(1, "$TAPE does not have this build's events; run 'make record'");
		if (event->type == TAPE_END)
			memcpy(&probe->end, event, sizeof(probe->end));
		handle(context, event);
	}
	clock_set(event->time_ns);
	return true;
}

uint64_t probe_detach(struct probe *probe)
{
	return probe->end.head.time_ns ?: clock_ns(CLOCK_MONOTONIC);
}

void probe_health(struct probe *probe, struct probe_health *health)
{
	*health = probe->end.health;
}

enum backend probe_backend(const struct probe *probe)
{
	return probe->start.backend;
}

uint32_t probe_tick_us(void)
{
	return played.start.tick_us;
}

int probe_events_fd(const struct probe *probe)
{
	return probe->fd;
}

bool probe_has_sentinels(const struct probe *probe)
{
	return probe->start.sentinels;
}

/* The rest tell or ask the kernel, whose part is on the tape. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* clang-format off */
const char *probe_missing(const struct probe *probe) { return ""; }
const char *backend_hazard(const struct probe_config *config, enum backend backend) { return NULL; }
const struct object *probe_object(const struct probe *probe) { return NULL; }
void probe_finish(struct probe *probe, probe_event_fn *handle, void *context) {}
void probe_close(struct probe *probe) {}
void probe_settle_waits(struct probe *probe) {}
void probe_set_spell(struct probe *probe, bool wanted) {}
void probe_doze(struct probe *probe, bool dozes) {}
void probe_trust_stream(struct probe *probe, struct np_conn_id id) {}
void probe_watch_options(struct probe *probe, bool wanted) {}
void probe_forget_cgroup(struct probe *probe, enum np_hierarchy hierarchy, uint32_t id) {}
void probe_set_runtime(struct probe *probe, const struct np_image *image,
		       const struct np_runtime *runtime) {}
/* clang-format on */
