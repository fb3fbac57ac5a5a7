#include <curses.h>
#include <event2/event.h>
#include <signal.h>

#include "commands/commands.h"
#include "output/text/text.h"
#include "output/top/chatter.h"
#include "output/top/terminal.h"
#include "output/top/view.h"

#define UPDATE_US 500000
#define PARTING_FINDINGS 3

enum { EVENT_KEYS, EVENT_TICK, EVENT_RESIZE, EVENT_CHATTER, EVENT_COUNT };

struct top {
	struct sink sink;
	struct session *session;
	struct view view;
	uint64_t start_ns;
	struct summary summary;
	struct event *events[EVENT_COUNT];
};

static void top_put(struct sink *sink, const struct record *record)
{
	struct top *top = container_of(sink, struct top, sink);

	findings_add(top->view.findings, record);
	if (record->type == RECORD_SUMMARY)
		top->summary = record->summary;
	if (record->type != RECORD_START)
		return;
	top->start_ns = clock_ns(CLOCK_MONOTONIC);
	snprintf(top->view.title, sizeof(top->view.title), "nagleprobe top: %s with %s",
		 record->start.scope, record->start.backend);
	screen_draw(&top->view);
}

static void read_keys(struct top *top)
{
	bool goes_on = !terminal_hung_up();

	for (int key; goes_on && (key = getch()) != ERR;) {
		if (key == KEY_RESIZE)
			screen_measure(&top->view);
		else
			goes_on = view_key(&top->view, key);
	}
	if (!goes_on)
		session_stop(top->session);
}

static void on_screen_event(LIBEVENT_ARGS, void *context)
{
	struct top *top = context;
	struct probe_health health;

	if (what & EV_SIGNAL)
		terminal_resize();
	if (what & EV_TIMEOUT) {
		probe_health(session_probe(top->session), &health);
		top->view.lost = probe_health_lost(&health);
		view_update(&top->view, (clock_ns(CLOCK_MONOTONIC) - top->start_ns) / 1000);
	}
	read_keys(top);
	screen_draw(&top->view);
}

static void on_chatter(LIBEVENT_ARGS, void *event)
{
	if (!chatter_drain())
		event_del(event);
}

static int run_screen(struct top *top, int chatter)
{
	struct event_base *base = session_events(top->session);
	const struct timeval interval = { .tv_usec = UPDATE_US };
	int status;

	top->events[EVENT_KEYS] =
		event_new(base, terminal_input(), EV_READ | EV_PERSIST, on_screen_event, top);
	top->events[EVENT_TICK] = event_new(base, -1, EV_PERSIST, on_screen_event, top);
	top->events[EVENT_RESIZE] = evsignal_new(base, SIGWINCH, on_screen_event, top);
	top->events[EVENT_CHATTER] =
		event_new(base, chatter, EV_READ | EV_PERSIST, on_chatter, event_self_cbarg());
	for (int i = 0; i < EVENT_COUNT; i++)
		event_add(top->events[i], i == EVENT_TICK ? &interval : NULL);
	/* For a resize between the start of curses and that of the handler. */
	terminal_resize();
	screen_init();
	screen_measure(&top->view);

	status = session_run(top->session, &top->sink);

	for (int i = 0; i < EVENT_COUNT; i++)
		event_free(top->events[i]);
	return status;
}

/* The screen vanishes at the end, so leave what mattered most. */
static void print_parting(const struct top *top)
{
	size_t count = findings_rank(top->view.findings, top->summary.duration_us);
	struct finding finding;

	for (size_t rank = 0; rank < count && rank < PARTING_FINDINGS; rank++) {
		findings_get(top->view.findings, rank, &finding);
		text_print_finding(stdout, &finding, 0, top->view.columns - 1);
		putchar('\n');
	}
	if (count > PARTING_FINDINGS)
		printf("These are the worst of %zu findings.\n", count);
	if (!count)
		printf("No stalls in %s.\n", DURATION(top->summary.duration_us));
	fflush(stdout);
}

static int top_run(struct arguments *arguments)
{
	struct top top = { .sink = { .put = top_put } };
	struct session_config config = arguments->session;
	int chatter, status = EXIT_FAILED;
	bool entered;

	config.quiet = true;
	chatter = terminal_open() ? chatter_divert() : -1;
	config.stop.outputs[0] = terminal_output();
	config.stop.outputs[1] = STDOUT_FILENO;
	config.stop.abandon = terminal_abandon;
	top.session = chatter < 0 ? NULL : session_open(&config);
	if (!top.session)
		return EXIT_FAILED;
	chatter_split();
	top.view.findings = findings_new();

	entered = terminal_enter();
	if (entered)
		status = run_screen(&top, chatter);
	terminal_close();
	chatter_release();
	if (entered)
		print_parting(&top);

	session_close(top.session);
	view_clear(&top.view);
	findings_free(top.view.findings);
	return status;
}

const struct subcommand top_command = {
	.name = "top",
	.summary = "a live table of findings",
	.bit = TOP,
	.operands = "[-- COMMAND...]",
	.doc = "Show a live table of findings, worst first.\v"
	       "Keys: Up and Down select, Enter opens a finding's timeline and fix, Esc goes back, "
	       "s sorts, r reverses, / filters, p pauses, q quits.",
	.run = top_run,
};
