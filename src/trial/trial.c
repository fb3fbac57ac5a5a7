#include "trial/trial.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "record/words.h"
#include "trial/foreign.h"
#include "trial/helper.h"
#include "trial/subjects.h"
#include "util/text.h"
#include "util/util.h"

#define TICK_US 100000
#define GRACE_US 2000000 /* past the end of the second half, for a tracer that is held up */
#define MOST_PIDS (MOST_TRIALS * FINDING_PIDS)

struct run {
	struct source source;
	struct sink sink;
	struct sink *next;
	struct session *session;
	FILE *said;
	uint64_t half_us;
	bool keep, keeps_listeners, failed;
	struct findings *findings;
	struct subjects subjects;
	struct helper *helper;
	struct event *tick, *helper_end;
	int64_t began_us;
	uint64_t half_began_ns;
	uint64_t stalls; /* in this half */
	size_t pid_count;
	uint32_t pids[MOST_PIDS + 1];
	struct {
		uint16_t port; /* 0 for a client */
		uint32_t trial;
	} serves[MOST_PIDS]; /* for each of those */
};

static void progress_clear(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
}

static __attribute__((format(printf, 2, 3))) void say(const struct run *run, const char *format,
						      ...)
{
	char line[2 * SENTENCE_SIZE], safe[4 * SENTENCE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	progress_clear();
	fprintf(run->said, "%s\n", text_for_terminal(line, safe, sizeof(safe)));
	fflush(run->said);
}

static int offer_choose(void *context, const struct np_offer *offer)
{
	struct run *run = context;
	struct exchange user = {};
	struct workload workload;

	pipeline_identify(session_pipeline(run->session), offer, &user, &workload);
	return subjects_choose(&run->subjects, &user.process, &user.connection);
}

static void finding_consider(struct run *run, const struct finding *finding)
{
	const char *objection = words_objection(finding);
	char who[PHRASE_SIZE], stalls[PHRASE_SIZE];

	if (!objection && run->keep && finding->impact != IMPACT_BLOCKING)
		objection = "it is not known to cost any time; try it without --keep first";
	if (!objection && !subjects_try(&run->subjects, finding))
		objection = "one trial takes no more findings; narrow the scope";
	words_finding(finding, who);
	if (objection) {
		say(run, "Not touching %s: %s.", who, objection);
		return;
	}
	say(run, "Will set TCP_NODELAY for %s: %s.", who, words_stalls(finding, stalls));
	for (size_t i = 0; i < FINDING_PIDS && finding->pids[i]; i++) {
		run->serves[run->pid_count].port =
			finding->role == ROLE_SERVER ? finding->service.port : 0;
		run->serves[run->pid_count].trial = run->subjects.tried_count - 1;
		run->pids[run->pid_count++] = finding->pids[i];
	}
}

/* New connections then inherit the option, as nothing is there any more to set it on each. */
static void listeners_keep(const struct run *run)
{
	unsigned int count = 0;

	for (size_t i = 0; run->keeps_listeners && i < run->pid_count; i++)
		if (run->serves[i].port && run->subjects.tried[run->serves[i].trial]->trial.kept)
			count += foreign_set_listeners((pid_t)run->pids[i], run->serves[i].port);
	say(run, "Kept TCP_NODELAY. It lasts only until the sockets close; new connections %s.",
	    count ? "to a server inherit it from its listener, until that closes too"
		  : "don't get it");
}

static void change_end(struct run *run, bool is_whole)
{
	struct trial *trials[MOST_TRIALS];
	bool kept = false;

	if (!run->helper)
		return;
	run->subjects.ended_us = wall_clock_us();
	for (size_t i = 0; i < run->subjects.tried_count; i++)
		trials[i] = &run->subjects.tried[i]->trial;
	event_free(run->helper_end);
	helper_finish(run->helper, run->keep && is_whole, trials, run->subjects.tried_count);
	run->helper = NULL;
	for (size_t i = 0; i < run->subjects.tried_count; i++) {
		kept |= trials[i]->kept;
		run->failed |= !trials[i]->kept && !trials[i]->restored;
	}
	if (run->failed)
		log_error("a socket has moved out of reach, and keeps TCP_NODELAY until it closes");
	else if (kept)
		listeners_keep(run);
	else
		say(run, "%sEvery socket is as it was.", is_whole ? "" : "The trial ended early. ");
}

static void on_helper_end(evutil_socket_t fd, short what, void *context)
{
	struct run *run = context;

	(void)fd, (void)what;
	change_end(run, false);
	session_stop(run->session);
}

/* Returns false if there is to be no second half. */
static bool change_begin(struct run *run)
{
	struct helper_plan plan = { offer_choose, run, run->pids, run->half_us + GRACE_US };
	size_t count = findings_rank(run->findings, run->half_us);
	char time[DURATION_SIZE];
	struct finding finding;

	for (size_t rank = 0; rank < count; rank++) {
		findings_get(run->findings, rank, &finding);
		finding_consider(run, &finding);
	}
	if (!run->subjects.tried_count) {
		say(run,
		    "Nothing was changed: no blocking stall that TCP_NODELAY can cure was seen.");
		return false;
	}
	say(run,
	    "Each socket, old or new, gets it at its next hold. Measuring for %s, and then %s.",
	    words_duration(run->half_us, time), run->keep ? "keeping it" : "putting it back");
	run->helper = helper_start(session_probe(run->session), &plan);
	run->failed = !run->helper;
	if (!run->helper)
		return false;
	run->subjects.changed_us = wall_clock_us();
	run->half_began_ns = clock_ns(CLOCK_MONOTONIC);
	run->stalls = 0;
	run->helper_end = event_new(session_events(run->session), helper_fd(run->helper), EV_READ,
				    on_helper_end, run);
	event_add(run->helper_end, NULL);
	return true;
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct run *run = context;
	uint64_t spent_us = (clock_ns(CLOCK_MONOTONIC) - run->half_began_ns) / 1000;

	(void)fd, (void)what;
	if (spent_us < run->half_us) {
		evtimer_add(run->tick,
			    &(struct timeval){
				    .tv_usec = (long)MIN(TICK_US, run->half_us - spent_us) });
		if (isatty(STDERR_FILENO))
			fprintf(stderr, "\r\033[K%s: %.1f of %.1f s, %" PRIu64 " stalls",
				run->helper ? "With TCP_NODELAY" : "As it is",
				(double)spent_us / 1e6, (double)run->half_us / 1e6, run->stalls);
	} else if (!run->helper && change_begin(run)) {
		event_active(run->tick, EV_TIMEOUT, 0);
	} else {
		change_end(run, true);
		session_stop(run->session);
	}
}

static void trials_send(struct run *run, int64_t time_us)
{
	for (size_t i = 0; run->subjects.changed_us && i < run->subjects.tried_count; i++) {
		struct subject *subject = run->subjects.tried[i];

		subject->halves[0].duration_us = run->subjects.changed_us - run->began_us;
		subject->halves[1].duration_us = run->subjects.ended_us - run->subjects.changed_us;
		trial_judge(&subject->halves[0], &subject->halves[1], &subject->trial);
		run->next->put(run->next, &(struct record){ .type = RECORD_TRIAL,
							    .time_us = time_us,
							    .trial = subject->trial });
	}
}

static void run_begin(struct run *run, const struct record *start)
{
	char time[DURATION_SIZE];

	run->began_us = start->time_us;
	run->half_began_ns = clock_ns(CLOCK_MONOTONIC);
	event_active(run->tick, EV_TIMEOUT, 0);
	say(run, "Measuring %s as it is, for %s. Ctrl-C to stop.", start->start.scope,
	    words_duration(run->half_us, time));
}

static void run_put(struct sink *sink, const struct record *record)
{
	struct run *run = container_of(sink, struct run, sink);

	if (record->type == RECORD_EXCHANGE)
		subjects_add_exchange(&run->subjects, record->time_us, &record->exchange);
	/* Counts over both halves would pass for those of the program as it is. */
	if (record->type == RECORD_EXCHANGE || record->type == RECORD_ACTIVITY ||
	    (record->type == RECORD_TRAFFIC && run->subjects.changed_us))
		return;
	if (record->type == RECORD_START) {
		run_begin(run, record);
	} else if (record->type == RECORD_STALL) {
		subjects_add_stall(&run->subjects, record->time_us, &record->stall);
		run->stalls++;
	} else if (record->type == RECORD_SUMMARY) {
		if (evtimer_pending(run->tick, NULL) && !run->subjects.changed_us)
			say(run, "Nothing was changed: the trace ended in the trial's first half.");
		change_end(run, false);
		progress_clear();
		trials_send(run, record->time_us);
	}
	findings_add(run->findings, record);
	run->next->put(run->next, record);
}

static int run_flush(struct sink *sink)
{
	return sink_flush(container_of(sink, struct run, sink)->next);
}

static int run_run(struct source *source, struct sink *sink)
{
	struct run *run = container_of(source, struct run, source);
	int status;

	run->next = sink;
	status = session_run(run->session, &run->sink);
	return run->failed ? EXIT_FAILED : status;
}

static void run_close(struct source *source)
{
	struct run *run = container_of(source, struct run, source);

	event_free(run->tick);
	session_close(run->session);
	subjects_clear(&run->subjects);
	findings_free(run->findings);
	free(run);
}

struct source *trial_open(const struct session_config *config, bool keep, FILE *said)
{
	const struct scope *scope = &config->probe.scope;
	struct session_config settings = *config;
	struct session *session;
	struct run *run;

	settings.probe.trial = true;
	settings.stop.duration_us = 0;
	session = session_open(&settings);
	for (size_t i = 0; session && i < scope->pid_count; i++) {
		if (!foreign_is_reachable(scope->pids[i])) {
			foreign_refusal(scope->pids[i]);
			session_close(session);
			return NULL;
		}
	}
	if (!session)
		return NULL;
	run = xalloc(sizeof(*run));
	run->source = (struct source){ .run = run_run, .close = run_close };
	run->sink = (struct sink){ .put = run_put, .flush = run_flush };
	run->session = session;
	run->said = said;
	run->half_us = config->stop.duration_us ? config->stop.duration_us : HALF_TRIAL_US;
	run->keep = keep;
	/* A listener would pass the option on to peers that the scope leaves out. */
	run->keeps_listeners = !scope->selects.peer_count;
	run->findings = findings_new();
	run->tick = evtimer_new(session_events(session), on_tick, run);
	return &run->source;
}
