#include "trial/trial.h"

#include <event2/event.h>

#include "os/foreign.h"
#include "record/names.h"
#include "record/words.h"
#include "trial/helper.h"

#define TICK_US 100000
#define GRACE_US 2000000 /* past the end of the second half, for a tracer that is held up */
#define KEEPING HALVES	 /* under --keep: the sockets get the option once more */
#define say(run, ...) plan_say(&(run)->plan, __VA_ARGS__)

struct run {
	struct source source;
	struct sink sink;
	struct session *session;
	uint64_t half_us;
	bool failed, is_whole, is_judged;
	struct findings *named, *unnamed;
	struct plan plan;
	struct helper *helper;
	struct event *tick, *helper_end;
	int64_t began_us;
	int phase; /* one of the halves, or KEEPING */
	uint64_t phase_began_ns;
	uint64_t stalls; /* in this half */
};

static int offer_choose(void *context, const struct np_offer *offer)
{
	struct run *run = context;
	struct exchange user = {};
	struct workload workload;

	pipeline_identify(session_pipeline(run->session), offer, &user, &workload);
	return subjects_choose(&run->plan.subjects, &user.process, &user.connection);
}

static void offer_left(void *context, int index, const struct np_offer *offer)
{
	struct run *run = context;
	struct trial *trial = &run->plan.subjects.tried[index]->trial;
	struct exchange user = {};

	pipeline_identify(session_pipeline(run->session), offer, &user, NULL);
	trial->restored = false;
	trial->in_doubt += offer->was_read;
	run->failed |= !offer->was_read;
	say(run, "Not put back: the socket %s > %s of %s. %s", ENDPOINT(&user.connection.local),
	    ENDPOINT(&user.connection.remote), WORDS(process, &user.process),
	    !offer->was_read ? "It has moved out of reach, and keeps TCP_NODELAY until it closes."
	    : offer->taken_over ? "Its program read the trial's TCP_NODELAY before it set the "
				  "option, so it may have another value than was meant."
				: "Its program read the trial's TCP_NODELAY and may rely on it, so "
				  "that stays until the socket closes.");
}

/* New connections then inherit the option, as nothing is there any more to set it on each. */
static void listeners_keep(const struct run *run)
{
	const struct plan *plan = &run->plan;
	unsigned int count = 0;

	for (size_t i = 0; plan->keeps_listeners && i < plan->pid_count; i++) {
		const struct subject *subject = plan->subjects.tried[plan->trial_of[i]];

		if (subject->role == ROLE_SERVER && subject->trial.kept && !subject->is_mixed)
			count += foreign_set_listeners((pid_t)plan->pids[i],
						       subject->trial.service.port);
	}
	say(run,
	    "Kept TCP_NODELAY. It lasts only until the sockets close; new connections %s. "
	    "'nagleprobe fix' makes it last.",
	    count ? "to a server inherit it from its listener, until that closes too"
		  : "don't get it");
}

static void change_end(struct run *run, bool is_whole)
{
	struct subjects *subjects = &run->plan.subjects;
	struct trial *trials[MOST_TRIALS];
	bool kept = false, restored = true;

	if (!run->helper)
		return;
	if (run->phase == AFTER)
		subjects->ended_us = wall_clock_us();
	for (size_t i = 0; i < subjects->tried_count; i++)
		trials[i] = &subjects->tried[i]->trial;
	event_free(run->helper_end);
	helper_finish(run->helper, run->phase == KEEPING && is_whole, trials,
		      subjects->tried_count);
	run->helper = NULL;
	for (size_t i = 0; i < subjects->tried_count; i++) {
		kept |= trials[i]->kept;
		restored &= trials[i]->restored;
	}
	if (kept)
		listeners_keep(run);
	else if (restored)
		say(run, "%sEvery socket is as it was.", is_whole ? "" : "The trial ended early. ");
}

static void on_helper_end(LIBEVENT_ARGS, void *context)
{
	struct run *run = context;

	change_end(run, false);
	session_stop(run->session);
}

static uint64_t phase_us(const struct run *run)
{
	return run->phase < AGAIN ? run->half_us : run->half_us / 2;
}

static bool helper_begin(struct run *run)
{
	struct helper_plan orders = { offer_choose, offer_left, run, run->plan.pids,
				      phase_us(run) + GRACE_US };

	run->helper = helper_start(session_probe(run->session), &orders);
	run->failed |= !run->helper;
	if (!run->helper)
		return false;
	run->helper_end = event_new(session_events(run->session), helper_fd(run->helper), EV_READ,
				    on_helper_end, run);
	event_add(run->helper_end, NULL);
	return true;
}

/* Returns false if there is to be no second half. */
static bool change_begin(struct run *run)
{
	struct plan *plan = &run->plan;

	plan_make(plan, run->named, run->unnamed, run->half_us);
	if (!plan->subjects.tried_count) {
		say(run,
		    "Nothing was changed: no blocking stall that TCP_NODELAY can cure was seen%s.",
		    findings_rank(run->unnamed, 0) ? " in what you named" : "");
		return false;
	}
	for (size_t i = 0; plan->options.dry_run && i < plan->subjects.tried_count; i++)
		plan->options.cured(plan->options.context, plan->subjects.tried[i]);
	for (const uint32_t *pid = plan->pids; *pid && !run->failed; pid++)
		run->failed = !access_report(access_take((pid_t)*pid), (pid_t)*pid);
	if (run->failed || plan->options.dry_run)
		return false;
	say(run,
	    "Each socket gets it at its next hold. Measuring for %s, and then again with it put "
	    "back%s.",
	    DURATION(run->half_us), plan->options.keep ? ", before keeping it" : "");
	if (helper_begin(run))
		plan->subjects.changed_us = wall_clock_us();
	return run->helper;
}

static void judge(struct run *run)
{
	if (!run->is_judged)
		subjects_judge(&run->plan.subjects, run->began_us, wall_clock_us());
	run->is_judged = true;
}

/* What the trial has spoken against is not kept. */
static bool keeping_begin(struct run *run)
{
	struct subjects *subjects = &run->plan.subjects;

	judge(run);
	for (size_t i = 0; i < subjects->tried_count; i++)
		if (subjects->tried[i]->trial.withdraws || subjects->tried[i]->clears)
			subjects->tried[i]->index = -1;
	return helper_begin(run);
}

/* Returns false after the last. */
static bool phase_next(struct run *run)
{
	change_end(run, true);
	run->stalls = 0;
	if (++run->phase == AFTER)
		return change_begin(run);
	if (run->phase == AGAIN)
		return (run->plan.subjects.again_us = wall_clock_us());
	run->is_whole = true;
	return run->phase == KEEPING && run->plan.options.keep && keeping_begin(run);
}

static void on_tick(LIBEVENT_ARGS, void *context)
{
	static const char *const titles[] = { "As it is", "With TCP_NODELAY", "Put back",
					      "Setting it again" };
	struct run *run = context;
	uint64_t spent_us = (clock_ns(CLOCK_MONOTONIC) - run->phase_began_ns) / 1000;

	if (spent_us < phase_us(run)) {
		evtimer_add(run->tick,
			    &(struct timeval){
				    .tv_usec = (long)MIN(TICK_US, phase_us(run) - spent_us) });
		if (isatty(STDERR_FILENO))
			fprintf(stderr, "\r\033[K%s: %.1f of %.1f s, %" PRIu64 " stalls",
				titles[run->phase], (double)spent_us / 1e6,
				(double)phase_us(run) / 1e6, run->stalls);
	} else if (phase_next(run)) {
		run->phase_began_ns = clock_ns(CLOCK_MONOTONIC);
		event_active(run->tick, EV_TIMEOUT, 0);
	} else {
		session_stop(run->session);
	}
}

static void trials_send(struct run *run, int64_t time_us)
{
	struct plan *plan = &run->plan;

	if (!plan->subjects.changed_us)
		return;
	judge(run);
	for (size_t i = 0; i < plan->subjects.tried_count; i++) {
		const struct subject *subject = plan->subjects.tried[i];

		sink_pass(&run->sink, &(struct record){ .type = RECORD_TRIAL,
							.time_us = time_us,
							.trial = subject->trial });
		if (plan->options.cured && plan_rule_objection(subject))
			say(run, "No rule for %s: %s.", subject->trial.comm,
			    plan_rule_objection(subject));
		else if (plan->options.cured && run->is_whole &&
			 subject->trial.verdict == TRIAL_CURED)
			plan->options.cured(plan->options.context, subject);
	}
}

static void run_begin(struct run *run, const struct record *start)
{
	run->began_us = start->time_us;
	run->phase_began_ns = clock_ns(CLOCK_MONOTONIC);
	event_active(run->tick, EV_TIMEOUT, 0);
	say(run, "Measuring %s as it is, for %s. Ctrl-C to stop.", start->start.scope,
	    DURATION(run->half_us));
}

static void run_put(struct sink *sink, const struct record *record)
{
	struct run *run = container_of(sink, struct run, sink);
	struct subjects *subjects = &run->plan.subjects;
	bool is_named = !record->via && (record->type != RECORD_STALL || !record->stall.unnamed);

	if (record->type == RECORD_EXCHANGE)
		subjects_add_exchange(subjects, record->time_us, &record->exchange);
	/* Counts over both halves would pass for those of the program as it is. */
	if (record->type == RECORD_EXCHANGE || record->type == RECORD_ACTIVITY ||
	    ((record->type == RECORD_TRAFFIC || record->type == RECORD_SERVICE) &&
	     subjects->changed_us))
		return;
	if (record->type == RECORD_START) {
		run_begin(run, record);
	} else if (record->type == RECORD_STALL && is_named) {
		subjects_add_stall(subjects, record->time_us, &record->stall);
		run->stalls += record->stall.impact != IMPACT_HARMLESS;
	} else if (record->type == RECORD_REQUEST && is_named) {
		subjects_add_request(subjects, record->time_us, &record->request);
	} else if (record->type == RECORD_SUMMARY) {
		if (evtimer_pending(run->tick, NULL) && !subjects->changed_us)
			say(run, "Nothing was changed: the trace ended in the trial's first half.");
		change_end(run, false);
		if (isatty(STDERR_FILENO))
			fputs("\r\033[K", stderr);
		trials_send(run, record->time_us);
	}
	/* The findings are of the program as it is, and so have the counts that the plan gave. */
	if (subjects->changed_us &&
	    (record->type == RECORD_STALL || record->type == RECORD_REQUEST))
		return;
	findings_add(is_named ? run->named : run->unnamed, record);
	sink_pass(&run->sink, record);
}

static int run_run(struct source *source, struct sink *sink)
{
	struct run *run = container_of(source, struct run, source);
	int status;

	run->sink.next = sink;
	status = session_run(run->session, &run->sink);
	return run->failed ? EXIT_FAILED : status;
}

static void run_close(struct source *source)
{
	struct run *run = container_of(source, struct run, source);

	event_free(run->tick);
	session_close(run->session);
	subjects_clear(&run->plan.subjects);
	findings_free(run->named);
	findings_free(run->unnamed);
	free(run);
}

struct source *trial_open(const struct session_config *config, const struct trial_options *options)
{
	const struct scope *scope = &config->probe.scope;
	struct session_config settings = *config;
	struct session *session;
	struct run *run;

	settings.probe.trial = true;
	settings.stop.duration_us = 0;
	session = session_open(&settings);
	for (size_t i = 0; session && i < scope->pid_count; i++) {
		if (!access_report(access_take(scope->pids[i]), scope->pids[i])) {
			session_close(session);
			return NULL;
		}
	}
	if (!session)
		return NULL;
	run = xalloc(sizeof(*run));
	run->source = (struct source){ .run = run_run, .close = run_close };
	run->sink.put = run_put;
	run->session = session;
	run->plan.options = *options;
	run->half_us = config->stop.duration_us ?: HALF_TRIAL_US;
	/* A listener would pass the option on to peers that the scope leaves out. */
	run->plan.keeps_listeners = options->keep && !scope->selects.peer_count;
	run->named = findings_new();
	run->unnamed = findings_new();
	run->tick = evtimer_new(session_events(session), on_tick, run);
	return &run->source;
}
