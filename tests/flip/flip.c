/*
 * flip BACKEND NETNS COUNT    the agent's probes, with the detailed hooks turned on and off COUNT
 *                             times at random moments; then with them off, until SIGINT
 *
 * It prints its stalls as JSON, and on standard error how far it is.
 */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "live/pipeline.h"
#include "output/sinks.h"

static volatile sig_atomic_t stopped;

static void on_stop(int number)
{
	stopped = number;
}

int main(int argc, char **argv)
{
	struct probe_config config = {
		.min_us = 20000, .agent = true, .detail = DETAIL_AUTO, .buffer_bytes = 4 << 20
	};
	struct sink *sink = json_sink_new(stdout);
	char problem[PROBE_PROBLEM_SIZE];
	struct probe_health health;
	struct pipeline *pipeline;
	struct probe *probe;

	if (argc != 4)
		errx(2, "usage: flip BACKEND NETNS COUNT");
	while (config.backend < BACKEND_COUNT - 1 &&
	       strcmp(backend_names[config.backend], argv[1]) != 0)
		config.backend++;
	config.scope.netns = argv[2];
	probe = probe_open(&config, problem);
	if (!probe)
		errx(1, "%s", problem);
	pipeline = pipeline_new(probe, &config, sink);
	signal(SIGINT, on_stop);
	warnx("live");
	for (long flip = 0; flip < 2 * strtol(argv[3], NULL, 10); flip++) {
		probe_set_spell(probe, flip % 2 == 0);
		usleep(flip * 7919 % 10000);
		pipeline_pump(pipeline);
	}
	warnx("flipped");
	while (!stopped) {
		usleep(10000);
		pipeline_pump(pipeline);
	}
	probe_health(probe, &health);
	warnx("%" PRIu64 " sockets, %" PRIu64 " ms of detail", health.sockets,
	      health.detail_ns / 1000000);
	pipeline_finish(pipeline);
	pipeline_free(pipeline);
	probe_close(probe);
	return sink_flush(sink) != 0;
}
