/* nagleprobe serve: a Prometheus exporter. */
#include <event2/event.h>
#include <signal.h>

#include "commands/commands.h"
#include "record/names.h"
#include "serve/pages.h"

static const struct listener_limits limits = {
	.connections = 32,
	.request_bytes = 8192,
	.request_ms = 5000,
	.reply_ms = 30000,
};

static void on_hangup(LIBEVENT_ARGS, void *log)
{
	if (log)
		record_log_reopen(log);
}

static int agent_run(struct pages *pages, const struct arguments *config, int fd)
{
	struct event_base *events = session_events(pages->session);
	struct listener *listener = listener_new(events, fd, &limits, pages_find, pages);
	struct fanout fanout = {};
	struct event *hangup;
	int status;

	hangup = evsignal_new(events, SIGHUP, on_hangup, pages->log);
	if (hangup)
		evsignal_add(hangup, NULL);
	if (pages->log)
		record_log_attach(pages->log, events);
	pages->metrics = metrics_new(&config->metrics);
	pages->digest = digest_new(&config->metrics);
	fprintf(stderr, "nagleprobe: tracing with %s, serving http://%s/metrics\n",
		backend_names[probe_backend(session_probe(pages->session))],
		ENDPOINT(&config->listen));

	fanout_add(&fanout, &pages->metrics->sink);
	fanout_add(&fanout, digest_sink(pages->digest));
	if (pages->log)
		fanout_add(&fanout, record_log_sink(pages->log));
	status = session_run(pages->session, &fanout.sink);

	if (hangup)
		event_free(hangup);
	listener_free(listener);
	sink_free(&pages->metrics->sink);
	sink_free(digest_sink(pages->digest));
	return status;
}

/* The address and the file come first: they fail fast, and may need what the session drops. */
static int serve(struct arguments *config)
{
	struct pages *pages = &(struct pages){ .started_ns = clock_ns(CLOCK_REALTIME) };
	int fd = address_listen(&config->listen), status = EXIT_FAILED;

	if (fd < 0)
		return EXIT_FAILED;
	config->session.probe.agent = true;
	if (!config->session.probe.detail)
		config->session.probe.detail = config->output ? DETAIL_ALWAYS : DETAIL_AUTO;
	/* A reload may come while the probes load. But a COMMAND would inherit this. */
	if (!config->session.probe.command)
		signal(SIGHUP, SIG_IGN);
	if (config->output)
		pages->log = record_log_open(config->output);
	config->session.keeps_records = pages->log;
	config->session.stop.outputs[0] = pages->log ? record_log_fd(pages->log) : 0;
	if (pages->log || !config->output)
		pages->session = session_open(&config->session);
	if (pages->session)
		status = agent_run(pages, config, fd);
	else
		close(fd);
	if (pages->log)
		record_log_close(pages->log);
	if (pages->session)
		session_close(pages->session);
	return status;
}

const struct subcommand serve_command = {
	.name = "serve",
	.summary = "a Prometheus exporter",
	.bit = SERVE,
	.operands = "[-- COMMAND...]",
	.doc = "Count stalls, and serve the counts to Prometheus at /metrics and the findings at "
	       "/findings. With no scope, it watches the whole host.",
	.run = serve,
};
