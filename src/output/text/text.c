#include "output/text/text.h"

#include <sys/ioctl.h>

#include "output/calls.h"
#include "output/sentences.h"
#include "output/text/table.h"
#include "record/comparison.h"

#define NARROWEST 60
#define WIDEST_CALL 46

struct text_sink {
	struct file_sink file;
	struct text_style style;
	int width;
	size_t findings_printed; /* and the summary */
	bool is_capture;
	char scope[PHRASE_SIZE];
	char filter[PHRASE_SIZE];
	struct text_table table;
	struct calls *calls;
};

static void print_start(struct text_sink *text, const struct start *start)
{
	char line[SENTENCE_SIZE] = "";

	snprintf(text->filter, sizeof(text->filter), "%s", start->filter ?: "");
	text->is_capture = start->backend && !strcmp(start->backend, CAPTURE_BACKEND);
	if (!text->style.live)
		return;
	snprintf(text->scope, sizeof(text->scope), "%s", start->scope);
	if (text->style.trial)
		return;
	text_append(line, sizeof(line), "Tracing %s with %s. Ctrl-C to stop.", start->scope,
		    start->backend);
	wrap_print(text->style.quiet ? stderr : text->file.stream, line, 0, 0, INT16_MAX);
}

/* "Not Nagle" is worth only as much as what was watched. */
static void say_no_stall(const struct text_sink *text, const struct summary *summary, char *line)
{
	SAY(line, "No stalls in %s%s%s", DURATION(summary->duration_us),
	    *text->scope ? " of tracing " : "", text->scope);
	if (summary->writes || text->style.live)
		SAY(line, ", over %" PRIu64 " TCP write%s", summary->writes,
		    words_plural(summary->writes));
	SAY(line, ".");
	if (summary->unmatched_comm) {
		SAY(line, " No process named '%s' used TCP, and none is running.",
		    summary->unmatched_comm);
		if (summary->near_comms)
			SAY(line, " Near names: %s.", summary->near_comms);
	} else if (text->style.live && !summary->writes && !summary->holds && !summary->timers &&
		   !text->calls) {
		SAY(line,
		    " With no traffic this proves nothing: trace while the slow requests run.");
	}
}

static void say_capture(const struct summary *summary, char *line)
{
	char gap[PHRASE_SIZE];

	words_capture_gap(summary, gap);
	if (summary_is_blind(summary)) {
		SAY(line, "%s", gap);
		return;
	}
	if (summary->stalls)
		SAY(line, "%" PRIu64 " stall%s, at most %s in all,", summary->stalls,
		    words_plural(summary->stalls), DURATION(summary->stalled_us));
	else
		SAY(line, "No stalls");
	SAY(line,
	    " in %" PRIu64 " captured connection%s over %s. A capture shows only the stalls that a "
	    "late ACK ended, and no cork.%s%s",
	    summary->connections, words_plural(summary->connections),
	    DURATION(summary->duration_us), *gap ? " " : "", gap);
}

static void print_summary(struct text_sink *text, const struct summary *summary)
{
	char line[SENTENCE_SIZE] = "", totals[PHRASE_SIZE];

	if (text->is_capture)
		say_capture(summary, line);
	else if (summary->stalls && (summary->cut_short || *text->filter))
		SAY(line, "%" PRIu64 " stall%s, %s in all, in %s.", summary->stalls,
		    words_plural(summary->stalls), DURATION(summary->stalled_us),
		    DURATION(summary->duration_us));
	else if (summary->cut_short || *text->filter)
		SAY(line, "No stalls in %s.", DURATION(summary->duration_us));
	else if (summary->stalls)
		SAY(line, "%" PRIu64 " stall%s, %s in all, among %" PRIu64 " hold%s in %s.",
		    summary->stalls, words_plural(summary->stalls), DURATION(summary->stalled_us),
		    MAX(summary->holds, summary->stalls),
		    words_plural(MAX(summary->holds, summary->stalls)),
		    DURATION(summary->duration_us));
	else
		say_no_stall(text, summary, line);
	if (summary->harmless_stalls)
		SAY(line, " %" PRIu64 " %s harmless.", summary->harmless_stalls,
		    summary->harmless_stalls == 1 ? "was" : "were");
	if (summary->suspected_stalls)
		SAY(line, " %" PRIu64 " stall%s suspected at remote senders.",
		    summary->suspected_stalls, words_plural(summary->suspected_stalls));
	if (summary->unsupported)
		SAY(line, " %" PRIu64 " write%s on MPTCP sockets went unexamined.",
		    summary->unsupported, words_plural(summary->unsupported));
	if (summary->lost)
		SAY(line,
		    " Lost %s%" PRIu64
		    " event%s, so stalls may be missing; the tracer's warnings say what to do.",
		    summary->cut_short ? "at least " : "", summary->lost,
		    words_plural(summary->lost));
	if (summary->cut_short)
		SAY(line, " The %s was cut short, and can't show all that was missed.",
		    text->is_capture ? "capture" : "recording");
	else if (!summary->lost && !text->is_capture && summary->stalls)
		SAY(line, " No events lost.");
	if (summary->compared)
		SAY(line, " %s", comparison_totals(summary, totals));
	if (*text->filter)
		SAY(line, " Filtered: only %s.", text->filter);
	wrap_print(text->file.stream, line, 0, 0, text->width);
}

static void print_gap(struct text_sink *text)
{
	text_table_finish(&text->table);
	if ((text->style.live && !text->style.quiet) || text->table.has_lines ||
	    text->findings_printed)
		fputc('\n', text->file.stream);
	text->findings_printed++;
}

static void print_rule(struct text_sink *text, const struct rule_report *rule)
{
	char line[SENTENCE_SIZE];

	print_gap(text);
	words_rule(rule, line);
	SAY(line, "%s 'nagleprobe fix' made it, and can --undo it.",
	    rule->missed ? "" : " It covers some of what was traced.");
	wrap_print(text->file.stream, line, 0, 0, text->width);
}

static void print_calls(struct text_sink *text)
{
	struct call_row rows[1 + CALL_ROWS] = { { "CALLS", "EXCHANGES", "MEDIAN", "IN ALL",
						  .of_which = "OF WHICH" } };
	size_t count = calls_rank(&text->calls, rows + 1);
	const struct call_row *end = rows + 1 + MIN(count, CALL_ROWS);
	FILE *out = text->file.stream;
	char who[4 * PHRASE_SIZE];
	int width = 0;

	if (!count)
		return;
	print_gap(text);
	for (const struct call_row *row = rows; row < end; row++)
		width = MAX(width, MIN((int)strlen(row->who), MIN(WIDEST_CALL, text->width - 50)));
	for (const struct call_row *row = rows; row < end; row++) {
		int column;

		if ((int)strlen(text_for_terminal(row->who, who, sizeof(who))) > width) {
			wrap_print(out, row->who, 0, 4, text->width);
			*who = '\0';
		}
		column = fprintf(out, "%-*s %9s %9s %9s%s", width, who, row->exchanges, row->median,
				 row->total, *row->of_which ? "  " : "\n");
		if (*row->of_which)
			wrap_print(out, row->of_which, column, column, text->width);
	}
	if (count > CALL_ROWS)
		fprintf(out, "and %zu more, which --json has\n", count - CALL_ROWS);
}

static void text_put(struct sink *sink, const struct record *record)
{
	struct text_sink *text = container_of(sink, struct text_sink, file.sink);

	if (!text->style.trial)
		calls_add(&text->calls, record);
	if (record->type == RECORD_START) {
		print_start(text, &record->start);
	} else if (record->type == RECORD_FINDING) {
		print_gap(text);
		text_print_finding(text->file.stream, record->finding,
				   text->style.explain * (TEXT_FULL | TEXT_TIMELINE) |
					   text->style.stacks * TEXT_STACKS |
					   text->style.proofs * TEXT_PROOF |
					   text->style.trial * TEXT_ONLY_FIX,
				   text->width);
	} else if (record->type == RECORD_TRIAL) {
		text_print_trial(text->file.stream, &record->trial, text->width);
	} else if (record->type == RECORD_RULE) {
		print_rule(text, &record->rule);
	} else if (record->type == RECORD_SUMMARY) {
		print_calls(text);
		print_gap(text);
		print_summary(text, &record->summary);
	} else if (text->style.lines) {
		text_table_print(&text->table, record);
	}
	file_sink_check(&text->file);
}

static void text_free(struct sink *sink)
{
	calls_free(&container_of(sink, struct text_sink, file.sink)->calls);
	free(sink);
}

struct sink *text_sink_new(FILE *stream, struct text_style style)
{
	struct text_sink *text = file_sink_new(sizeof(*text), stream, text_put);
	struct winsize window = {};

	text->file.sink.free = text_free;
	text->style = style;
	text->table.stream = stream;
	text->table.folds = style.live;
	text->table.explain = style.explain;
	text->width = WIDEST;
	if (!ioctl(fileno(stream), TIOCGWINSZ, &window) && window.ws_col)
		text->width = MIN(MAX(window.ws_col - 1, NARROWEST), WIDEST);
	tzset();
	return &text->file.sink;
}
