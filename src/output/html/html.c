#include "output/sinks.h"

#include "output/calls.h"
#include "output/html/charts.h"
#include "output/html/parts.h"
#include "output/html/text.h"
#include "record/comparison.h"
#include "record/names.h"
#include "version.h"

/* With the template and the charts, these keep any page under 2 MB. */
#define FINDINGS_SHOWN 200
#define FINDINGS_BYTES 1550000
#define COMPARISONS_BYTES 150000
#define NOTICES_BYTES 20000

/* The parts of page.html, each of which stands there as {{NAME}}. */
/* clang-format off */
#define SLOTS(X) \
	X(STYLE) X(MOOD) X(HEADLINE) X(VERDICT) X(TILES) X(NOTICES) X(COMPARISONS) X(TOP) X(CALLS) \
	X(ROWS) X(REST) X(CHARTS) X(CARDS) X(SOURCE) X(PERIOD) X(VERSION)
/* clang-format on */
#define SLOT_ID(name) SLOT_##name,
#define SLOT_NAME(name) #name,
enum slot { SLOTS(SLOT_ID) SLOT_COUNT };
static const char *const slot_names[] = { SLOTS(SLOT_NAME) };

/* Records come in another order than the page reads, so each part is gathered on its own. */
struct html_sink {
	struct file_sink file;
	int64_t first_us, last_us;
	uint64_t min_us;
	uint64_t observed;
	uint64_t worst_us;
	size_t findings, shown;
	uint64_t unshown_stalls, unshown_us;
	struct charts charts;
	struct calls *calls;
	FILE *out[SLOT_COUNT];
	char *text[SLOT_COUNT];
	size_t length[SLOT_COUNT];
};

static void print_source(FILE *out, const char *term, const char *text)
{
	if (text && *text)
		html_print(out, "<div><dt>$</dt><dd>$</dd></div>\n", term, text);
}

static void put_start(struct html_sink *html, const struct start *start)
{
	FILE *out = html->out[SLOT_SOURCE];

	html->min_us = start->min_us;
	if (start->filter)
		html_print(html->out[SLOT_NOTICES],
			   "<p class=\"notice\"><b>Filtered.</b> Only $.</p>\n", start->filter);
	print_source(out, "Traced", start->scope);
	print_source(out,
		     start->backend && !strcmp(start->backend, CAPTURE_BACKEND) ? "File" : "Host",
		     start->host);
	print_source(out, "Kernel", start->kernel);
	print_source(out, "Back end", start->backend);
	print_source(out, "Recorded by version", start->version);
}

/* False, with nothing added, if the finding would take the page past its size. */
static bool show_finding(struct html_sink *html, const struct finding *finding)
{
	FILE *rows = html->out[SLOT_ROWS],
	     *cards = html->out[html->findings == 1 ? SLOT_TOP : SLOT_CARDS];
	long rows_end = ftell(rows), cards_end = ftell(cards);

	finding_print_row(rows, finding, html->findings, html->worst_us);
	finding_print_card(cards, finding, html->findings);
	if (ftell(rows) + ftell(html->out[SLOT_TOP]) + ftell(html->out[SLOT_CARDS]) <=
	    FINDINGS_BYTES)
		return true;
	fseek(rows, rows_end, SEEK_SET);
	fseek(cards, cards_end, SEEK_SET);
	return false;
}

static void put_finding(struct html_sink *html, const struct finding *finding)
{
	bool has_room = html->shown == html->findings && html->shown < FINDINGS_SHOWN;
	char headline[SENTENCE_SIZE];

	if (++html->findings == 1) {
		html->worst_us = finding->stalled_us;
		finding_headline(finding, headline);
		html_print(html->out[SLOT_HEADLINE], "$", headline);
	}
	if (has_room && show_finding(html, finding)) {
		html->shown++;
	} else {
		html->unshown_stalls += finding->stalls;
		html->unshown_us += finding->stalled_us;
	}
}

#define TILE(term, note) "<div><dt>" term "</dt><dd>$<small>" note "</small></dd></div>\n"

static void print_tiles(const struct html_sink *html, const struct summary *summary)
{
	FILE *out = html->out[SLOT_TILES];

	html_print(out, TILE("Stalls", "of $$ hold$"), GROUPED(summary->stalls),
		   summary->cut_short ? "at least " : "", GROUPED(summary->holds),
		   words_plural(summary->holds));
	html_print(out, TILE("Time held", "in $ traced"),
		   summary->stalled_us ? DURATION(summary->stalled_us) : "0",
		   DURATION(summary->duration_us));
	html_print(out, TILE("Causes observed", "$ inferred"), GROUPED(html->observed),
		   GROUPED(summary->stalls - html->observed));
	html_print(out, TILE("Findings", "$ suspected stall$"), GROUPED(html->findings),
		   GROUPED(summary->suspected_stalls), words_plural(summary->suspected_stalls));
}

static void print_notices(const struct html_sink *html, const struct summary *summary)
{
	char totals[PHRASE_SIZE];
	size_t unshown = html->findings - html->shown;

	if (summary->compared)
		html_print(html->out[SLOT_NOTICES], "<p class=\"notice\"><b>$</b></p>\n",
			   comparison_totals(summary, totals));
	if (*words_capture_gap(summary, totals))
		html_print(html->out[SLOT_NOTICES],
			   "<p class=\"notice\"><b>Incomplete.</b> $</p>\n", totals);
	if (summary->lost)
		html_print(html->out[SLOT_NOTICES],
			   "<p class=\"notice\"><b>Incomplete.</b> The tracer lost $ event$, so "
			   "there may have been more stalls than these.</p>\n",
			   GROUPED(summary->lost), words_plural(summary->lost));
	if (summary->cut_short)
		fputs("<p class=\"notice\"><b>Incomplete.</b> The recording was cut short, and "
		      "can't show all that was missed.</p>\n",
		      html->out[SLOT_NOTICES]);
	if (summary->unsupported)
		html_print(html->out[SLOT_NOTICES],
			   "<p class=\"notice\"><b>Incomplete.</b> The tracer could not judge $ "
			   "write$, on kinds of socket that it does not support.</p>\n",
			   GROUPED(summary->unsupported), words_plural(summary->unsupported));
	if (!summary->writes && !summary->holds && !summary->timers && !html->findings &&
	    !summary->cut_short && !summary->captures)
		fputs("<p class=\"notice\"><b>No traffic was counted.</b> If there was none, this "
		      "proves nothing: record while the slow requests run.</p>\n",
		      html->out[SLOT_NOTICES]);
	if (unshown)
		html_print(html->out[SLOT_REST],
			   "<p class=\"notice\">Not shown: $ smaller finding$, with $ stall$ and $ "
			   "held. The text and JSON reports list them all.</p>\n",
			   GROUPED(unshown), words_plural(unshown), GROUPED(html->unshown_stalls),
			   words_plural(html->unshown_stalls), DURATION(html->unshown_us));
}

static void print_all_clear(const struct html_sink *html, const struct summary *summary)
{
	fputs(summary_is_blind(summary) ? "Nothing to judge" : "No stalls",
	      html->out[SLOT_HEADLINE]);
	if (summary->captures) {
		fputs("<p class=\"lead\">A capture shows only the stalls that a late ACK ended, "
		      "and no cork.</p>\n",
		      html->out[SLOT_VERDICT]);
		return;
	}
	html_print(html->out[SLOT_VERDICT],
		   "<p class=\"lead\">Nagle's algorithm and corking held back no data$$ on the "
		   "connections that this report covers.</p>\n",
		   html->min_us ? " for as long as " : "",
		   html->min_us ? DURATION(html->min_us) : "");
}

/* Returns whether it names a wait. */
static bool print_calls(FILE *out, struct calls **calls)
{
	struct call_row rows[CALL_ROWS];
	size_t count = calls_rank(calls, rows);
	bool has_waits = false;

	for (const struct call_row *row = rows; row < rows + MIN(count, CALL_ROWS); row++) {
		double whole = (double)MAX(rows->total_us, 1);

		html_print(out, "<tr><th scope=\"row\">$", row->who);
		fprintf(out, "<span class=\"split\" style=\"width:%.1f%%\">",
			MIN(100 * (double)row->total_us / whole, 100));
		for (int part = PART_COUNT; part--;)
			if (row->parts_us[part])
				fprintf(out, "<i class=\"%s\" style=\"width:%.1f%%\"></i>",
					part == PART_HELD ? "held" : wait_names[part],
					100 * (double)row->parts_us[part] / (double)row->total_us);
		html_print(out,
			   "</span></th><td class=\"number\" data-label=\"Exchanges\">$</td>"
			   "<td class=\"number\" data-label=\"Median\">$</td>"
			   "<td class=\"number\" data-label=\"In all\">$</td><td "
			   "class=\"cause\">$</td></tr>\n",
			   row->exchanges, row->median, row->total, row->of_which);
		has_waits |= *row->of_which;
	}
	return has_waits;
}

static void print_period(const struct html_sink *html)
{
	const size_t date = strlen("2026-01-31 "), whole = strlen("2026-01-31 12:00:01");
	char from[HTML_TIME_SIZE], to[HTML_TIME_SIZE];

	html_time(html->first_us, 0, whole, from);
	html_time(html->last_us, 0, whole, to);
	html_print(html->out[SLOT_PERIOD], "$ to $ UTC", from,
		   strncmp(from, to, date) ? to : to + date);
}

static enum slot find_slot(const char *name)
{
	enum slot slot = 0;

	while (slot < SLOT_COUNT - 1 &&
	       strncmp(name, slot_names[slot], strlen(slot_names[slot])) != 0)
		slot++;
	return slot;
}

/* {{name}} stands for a slot. All from {{?name}} to {{/}} is left out if the slot is empty. */
static void fill_template(struct html_sink *html)
{
	const char *at = html_template;

	for (const char *mark; (mark = strstr(at, "{{")); at = strstr(mark, "}}") + 2) {
		fwrite(at, 1, mark - at, html->file.stream);
		if (mark[2] == '?' && !html->length[find_slot(mark + 3)])
			mark = strstr(mark, "{{/}}");
		else if (mark[2] != '?' && mark[2] != '/')
			fwrite(html->text[find_slot(mark + 2)], 1,
			       html->length[find_slot(mark + 2)], html->file.stream);
	}
	fputs(at, html->file.stream);
}

static void put_summary(struct html_sink *html, const struct summary *summary)
{
	bool has_waits = print_calls(html->out[SLOT_CALLS], &html->calls);

	fputs(html_style, html->out[SLOT_STYLE]);
	fputs(summary->stalls > summary->harmless_stalls ? "stalled"
	      : has_waits				 ? "waited"
							 : "clear",
	      html->out[SLOT_MOOD]);
	fputs(NAGLEPROBE_VERSION, html->out[SLOT_VERSION]);
	if (!html->findings)
		print_all_clear(html, summary);
	if (html->findings == 1) /* one row ranks nothing */
		rewind(html->out[SLOT_ROWS]);
	if (summary->stalls) {
		charts_print(html->out[SLOT_CHARTS], &html->charts);
		print_tiles(html, summary);
	}
	print_notices(html, summary);
	print_period(html);
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (fflush(html->out[slot]) || ferror(html->out[slot]))
			html->file.error = -ENOMEM;
	if (!html->file.error)
		fill_template(html);
}

static void html_put(struct sink *sink, const struct record *record)
{
	struct html_sink *html = container_of(sink, struct html_sink, file.sink);
	FILE *comparisons = html->out[SLOT_COMPARISONS], *notices = html->out[SLOT_NOTICES];
	bool has_room = record->type != RECORD_STALL && ftell(comparisons) < COMPARISONS_BYTES;

	calls_add(&html->calls, record);
	if (record->type != RECORD_START && record->time_us > html->last_us)
		charts_extend(&html->charts, html->last_us = record->time_us);
	if (record->type == RECORD_START) {
		html->first_us = record->time_us;
		html->last_us = record->start.until_us ?: record->time_us;
		charts_init(&html->charts, html->first_us, html->last_us);
		put_start(html, &record->start);
	} else if (record->type == RECORD_STALL) {
		html->observed +=
			record->stall.evidence == EVIDENCE_OBSERVED ? record_count(record) : 0;
		charts_add(&html->charts, record);
	} else if (record->type == RECORD_FINDING) {
		if (record->finding->status && has_room)
			comparison_print_finding(comparisons, record->finding);
		if (record->finding->status != STATUS_GONE)
			put_finding(html, record->finding);
	} else if (record->type == RECORD_TRIAL && has_room) {
		comparison_print_trial(comparisons, &record->trial);
	} else if (record->type == RECORD_RULE && ftell(notices) < NOTICES_BYTES) {
		html_print(notices, "<p class=\"notice\">$</p>\n", WORDS(rule, &record->rule));
	} else if (record->type == RECORD_SUMMARY) {
		put_summary(html, &record->summary);
	}
}

static void html_free(struct sink *sink)
{
	struct html_sink *html = container_of(sink, struct html_sink, file.sink);

	for (int slot = 0; slot < SLOT_COUNT; slot++) {
		fclose(html->out[slot]);
		free(html->text[slot]);
	}
	calls_free(&html->calls);
	free(html);
}

struct sink *html_sink_new(FILE *stream)
{
	struct html_sink *html = file_sink_new(sizeof(*html), stream, html_put);

	html->file.sink.free = html_free;
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		html->out[slot] = must(open_memstream(&html->text[slot], &html->length[slot]));
	return &html->file.sink;
}
