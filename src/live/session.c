#include "live/session.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/utsname.h>

#include "live/census.h"
#include "live/command.h"
#include "live/notices.h"
#include "live/options.h"
#include "os/privilege.h"
#include "record/filter.h"
#include "version.h"

#define LOSS_CHECK_US 250000
#define AGENT_LOSS_CHECK_NS 1000000000ULL
#define LOSS_QUIET_NS 60000000000ULL /* between two warnings */

struct session {
	struct source source;
	struct session_config config;
	struct np_features has;
	char scope[SCOPE_TEXT_SIZE];
	struct command command;
	struct probe *probe;
	struct pipeline *pipeline;

	struct event_base *base;
	struct event *ready;  /* the ring buffer, while idle */
	struct event *batch;  /* a timer, while active */
	struct event *losses; /* a timer, since a full table sends no event */
	struct stopper *stopper;
	bool stopped;

	struct sink front; /* of the caller's */
	struct filter peers;
	struct option_watch options;
	uint64_t traced_us;
	bool comm_was_running;
	struct probe_health warned;
	uint64_t next_check_ns, next_warning_ns;
	uint64_t recorded_lost;
	uint64_t stalls;
	atomic_uint_least64_t written_stalls;
};

void session_stop(struct session *session)
{
	session->stopped = true;
	event_base_loopbreak(session->base);
}

static struct timeval timeval_of(uint64_t us)
{
	return (struct timeval){ .tv_sec = (time_t)(us / 1000000),
				 .tv_usec = (long)(us % 1000000) };
}

static void on_stop(LIBEVENT_ARGS, void *session)
{
	session_stop(session);
}

static void output_flush(struct session *session)
{
	if (sink_flush(&session->front))
		session_stop(session);
	session->written_stalls = session->stalls;
}

static void send_now(struct session *session, struct record *record)
{
	record->time_us = wall_clock_us();
	sink_pass(&session->front, record);
	output_flush(session);
}

/* As they happen, so that a recording that is cut short still shows them. */
static void on_loss_check(LIBEVENT_ARGS, void *context)
{
	struct session *session = context;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), lost;
	struct probe_health health;

	probe_health(session->probe, &health);
	lost = probe_health_lost(&health);
	session->next_check_ns = now + AGENT_LOSS_CHECK_NS;
	if (lost > session->recorded_lost)
		send_now(session, &(struct record){ .type = RECORD_LOST,
						    .lost = lost - session->recorded_lost });
	session->recorded_lost = lost;
	if (session->config.quiet || now < session->next_warning_ns)
		return;
	if (lost > probe_health_lost(&session->warned))
		session->next_warning_ns = now + LOSS_QUIET_NS;
	warn_of_gaps(&health, &session->warned);
}

static void options_tend(struct session *session)
{
	if (session->has.options)
		probe_watch_options(session->probe,
				    option_watch_is_wanted(&session->options, wall_clock_us()));
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
	struct session *session = context;

	if (session->has.waits)
		probe_settle_waits(session->probe);
	options_tend(session);
	on_loss_check(fd, what, session);
}

static void on_events(LIBEVENT_ARGS, void *context)
{
	struct session *session = context;
	enum pipeline_state state = pipeline_pump(session->pipeline);
	struct timeval pause = timeval_of(state == PIPELINE_BEHIND	? 0
					  : state == PIPELINE_EXPECTING ? BATCH_US / 10
									: BATCH_US);
	/* To wake for each stall would cost the agent more than its hooks do. */
	bool dozes = session->has.dozes && state == PIPELINE_ACTIVE && (what & EV_TIMEOUT);
	struct timeval spell, doze = timeval_of(DOZE_US);

	options_tend(session);
	output_flush(session);
	if (clock_ns(CLOCK_MONOTONIC) >= session->next_check_ns)
		on_loss_check(-1, 0, session);
	/* Attaching takes a while, in which a backlog would only grow. */
	spell = timeval_of(state == PIPELINE_BEHIND ? 0 : pipeline_tend_spell(session->pipeline));
	probe_doze(session->probe, dozes);
	if (dozes)
		event_add(session->ready, &doze);
	else if (state == PIPELINE_IDLE)
		event_add(session->ready, timerisset(&spell) ? &spell : NULL);
	else
		event_add(session->batch, &pause);
}

static void front_put(struct sink *front, const struct record *record)
{
	struct session *session = container_of(front, struct session, front);

	/* The kernel side also follows the local ends at a --peer's address, for their timers. */
	if (record->type != RECORD_ACK_WAIT && record->type != RECORD_ACK_MODE &&
	    !filter_passes(&session->peers, record, NULL))
		return;
	session->stalls += record->type == RECORD_STALL;
	option_watch_hear(&session->options, record, wall_clock_us());
	sink_pass(&session->front, record);
}

static bool command_prepare(struct session *session)
{
	struct scope *scope = &session->config.probe.scope;

	if (scope->pid_count == SCOPE_PIDS) {
		log_error("-p takes at most %d PIDs beside a COMMAND", SCOPE_PIDS - 1);
		return false;
	}
	if (!command_fork(&session->command, session->config.probe.command))
		return false;
	scope->pids[scope->pid_count++] = session->command.child.pid;
	return true;
}

static bool stopper_prepare(struct session *session)
{
	const struct scope *scope = &session->config.probe.scope;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	session->config.stop.keeps_hangup = session->config.probe.agent;
	session->stopper = stopper_new(&session->config.stop);
	/* A COMMAND comes last, and its end is the trace's even if there are other targets. */
	for (size_t i = session->command.child.pid ? scope->pid_count - 1 : 0;
	     session->stopper && i < scope->pid_count; i++)
		if (!stopper_follow(session->stopper, scope->pids[i]))
			return false;
	return session->stopper;
}

static bool session_prepare(struct session *session)
{
	struct session_config *config = &session->config;
	const struct np_selection *selects = &config->probe.scope.selects;
	char problem[PROBE_PROBLEM_SIZE], near[NEAR_NAMES_SIZE], comm[PROBE_PROBLEM_SIZE];

	if (!scope_examine(&config->probe.scope, config->probe.command, session->scope) ||
	    (config->probe.command && !command_prepare(session)))
		return false;
	session->base = event_base_new();
	if (!session->base) {
		log_error("can't start the event loop: %s", strerror(errno));
		return false;
	}
	if (!stopper_prepare(session))
		return false;
	session->probe = probe_open(&config->probe, problem);
	if (!session->probe) {
		log_error("%s", problem);
		return false;
	}
	if (backend_hazard(&config->probe, config->probe.backend))
		log_warning("%s", backend_hazard(&config->probe, config->probe.backend));
	session->comm_was_running = !selection_words(selects, LISTED_COMMS, comm, sizeof(comm)) ||
				    comm_is_running(selects, near);
	if (!session->comm_was_running && !config->probe.command && !config->quiet)
		log_warning("no process is named '%s' yet%s%s", comm, *near ? "; near names: " : "",
			    near);
	if (*probe_missing(session->probe))
		log_warning("this kernel can't show: %s", probe_missing(session->probe));
	return true;
}

struct session *session_open(const struct session_config *config)
{
	struct session *session = xalloc(sizeof(*session));

	session->config = *config;
	if (!session_prepare(session)) {
		session_close(session);
		return NULL;
	}
	session->has = features_derive(&session->config.probe);
	session->ready = event_new(session->base, probe_events_fd(session->probe), EV_READ,
				   on_events, session);
	session->batch = evtimer_new(session->base, on_events, session);
	session->losses = event_new(session->base, -1, EV_PERSIST, on_check, session);
	session->peers.selects = config->probe.scope.selects;
	session->peers.selects.comm_count = session->peers.selects.port_count = 0;
	/* Loading read the kernel's types and three BPF objects, several megabytes. */
	memory_shed();
	privilege_drop((struct privilege_needs){
		.read_processes = config->probe.stack,
		.change_sockets = config->probe.trial,
		.write_files = config->keeps_records,
		.open_kprobes = probe_has_sentinels(session->probe) &&
				probe_backend(session->probe) == BACKEND_KPROBE,
		.signal_command = config->probe.command });
	return session;
}

struct event_base *session_events(struct session *session)
{
	return session->base;
}

struct probe *session_probe(struct session *session)
{
	return session->probe;
}

struct pipeline *session_pipeline(struct session *session)
{
	return session->pipeline;
}

static void send_start(struct session *session, uint64_t began_ns)
{
	char host[HOST_SIZE], kernel[HOST_SIZE];
	struct record record = { .type = RECORD_START };
	struct utsname system;

	uname(&system);
	record.start = (struct start){
		.schema = SCHEMA_VERSION,
		.version = NAGLEPROBE_VERSION,
		.backend = backend_names[probe_backend(session->probe)],
		.host = text_from_bytes(system.nodename, sizeof(system.nodename), host,
					sizeof(host)),
		.kernel = text_from_bytes(system.release, sizeof(system.release), kernel,
					  sizeof(kernel)),
		.scope = session->scope,
		.min_us = session->config.probe.min_us,
	};
	record.time_us =
		(int64_t)(clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - began_ns)) / 1000;
	sink_pass(&session->front, &record);
	output_flush(session);
}

static void send_summary(struct session *session, uint64_t exchanges)
{
	struct record record = { .type = RECORD_SUMMARY,
				 .summary.duration_us = session->traced_us };
	char comm[SCOPE_TEXT_SIZE], near[NEAR_NAMES_SIZE];
	struct probe_health health;

	probe_health(session->probe, &health);
	record.summary.holds = health.holds;
	record.summary.lost = probe_health_lost(&health);
	record.summary.writes = health.writes;
	record.summary.exchanges = exchanges;
	record.summary.saw_other_waits = session->has.waits;
	record.summary.timers = health.timers;
	record.summary.unsupported = health.unsupported;
	if (!session->comm_was_running && !health.writes && !health.holds && !health.timers &&
	    !comm_is_running(&session->config.probe.scope.selects, near)) {
		record.summary.unmatched_comm = selection_words(
			&session->config.probe.scope.selects, LISTED_COMMS, comm, sizeof(comm));
		record.summary.near_comms = *near ? near : NULL;
	}
	send_now(session, &record);
}

int session_run(struct session *session, struct sink *sink)
{
	struct timeval interval = timeval_of(LOSS_CHECK_US);
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t duration_us = session->config.stop.duration_us, exchanges;
	int stopped = stopper_start(session->stopper, session->probe, session->command.child.pid,
				    &session->written_stalls);
	int command_status;

	if (stopped < 0)
		return EXIT_FAILED;
	session->front = (struct sink){ .put = front_put, .next = sink };
	session->pipeline = pipeline_new(session->probe, &session->config.probe, &session->front);
	if (!session->config.replaces_file)
		send_start(session, began_ns);
	if (!session->stopped && session->command.child.pid && !command_start(&session->command))
		return EXIT_FAILED;
	if (session->config.replaces_file)
		send_start(session, began_ns);
	if (session->stopped)
		return EXIT_DONE;
	event_base_once(session->base, stopped, EV_READ, on_stop, session, NULL);
	event_add(session->ready, NULL);
	if (session->has.waits || session->config.keeps_records)
		event_add(session->losses, &interval);
	event_base_dispatch(session->base);

	session->traced_us = (probe_detach(session->probe) - began_ns) / 1000;
	exchanges = pipeline_finish(session->pipeline);
	command_status = command_finish(&session->command, stopper_signal(session->stopper),
					duration_us && session->traced_us >= duration_us);
	send_summary(session, exchanges);
	return command_status;
}

void session_close(struct session *session)
{
	struct probe_health health;

	if (session->probe) {
		probe_health(session->probe, &health);
		warn_of_gaps(&health, &session->warned);
		event_free(session->ready);
		event_free(session->batch);
		event_free(session->losses);
	}
	command_finish(&session->command, 0, false);
	if (session->stopper)
		stopper_free(session->stopper);
	if (session->base)
		event_base_free(session->base);
	if (session->pipeline)
		pipeline_free(session->pipeline);
	probe_close(session->probe);
	free(session);
}

static int source_run(struct source *source, struct sink *sink)
{
	return session_run(container_of(source, struct session, source), sink);
}

static void source_close(struct source *source)
{
	session_close(container_of(source, struct session, source));
}

struct source *session_source(struct session *session)
{
	if (session)
		session->source = (struct source){ .run = source_run, .close = source_close };
	return session ? &session->source : NULL;
}
