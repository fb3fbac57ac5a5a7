/* A finding as text: in a few lines, or in full. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "output/sentences.h"
#include "output/template.h"
#include "output/text/text.h"
#include "output/text/timeline.h"
#include "output/text/wrap.h"
#include "record/comparison.h"
#include "record/names.h"
#include "record/stack.h"
#include "record/words.h"
#include "util/text.h"
#include "util/util.h"

#define LABEL_WIDTH 11
#define SITES_WITH_STACKS 4
#define BRIEF_LINES 8
#define SAFE_SIZE (4 * SENTENCE_SIZE)

void text_print_paragraph(FILE *stream, const char *text, int width)
{
	wrap_print(stream, text, 0, 0, width);
}

static void print_field(FILE *stream, const char *label, const char *text, int width)
{
	if (!*text)
		return;
	fprintf(stream, "  %-*s", LABEL_WIDTH - 2, label);
	wrap_print(stream, text, LABEL_WIDTH, LABEL_WIDTH, width);
}

/* Leaves out the outer frames that `shown` has too. */
static void print_stack(FILE *stream, const char *label, const struct stack *stack,
			const struct stack *shown)
{
	char text[FRAME_SIZE], safe[SAFE_SIZE];
	struct excerpt folded = stack_fold(stack);
	bool has_joined = false;

	for (size_t i = 0; i < folded.count && !has_joined; i++) {
		fprintf(stream, "  %-*s%s\n", LABEL_WIDTH - 2, i ? "" : label,
			text_for_terminal(frame_format(folded.frames[i], text), safe,
					  sizeof(safe)));
		has_joined = i && !stack_has(shown, folded.frames[i - 1]) &&
			     stack_has(shown, folded.frames[i]);
	}
}

static void print_places(FILE *stream, const struct finding *finding, int width)
{
	char line[2 * PHRASE_SIZE + 8], place[PHRASE_SIZE], figures[PHRASE_SIZE];
	uint64_t placed = 0;

	for (size_t i = 0; i < finding->site_count; i++) {
		snprintf(line, sizeof(line), "%s (%s)", stack_place(finding->sites[i].stack, place),
			 words_site(&finding->sites[i], figures));
		print_field(stream, i ? "" : "Where", line, width);
		placed += finding->sites[i].stalls;
	}
	snprintf(line, sizeof(line), "The place of %" PRIu64 " more is not known.",
		 finding->stalls - placed);
	if (placed && placed < finding->stalls)
		print_field(stream, "", line, width);
	print_field(stream, placed ? "" : "Where", finding->stack_note ?: "", width);
}

static void print_stacks(FILE *stream, const struct finding *finding)
{
	for (size_t i = 0; i < MIN(finding->site_count, SITES_WITH_STACKS); i++) {
		print_stack(stream, "Held", finding->sites[i].stack, NULL);
		print_stack(stream, "Before", finding->sites[i].previous_stack,
			    finding->sites[i].stack);
	}
}

static const char *say_host(const struct finding *finding, char where[SENTENCE_SIZE])
{
	char workload[PHRASE_SIZE];

	*where = '\0';
	if (finding->frames)
		return finding->host ?: "";
	SAY(where, "%s", words_workload(finding->process.workload, workload));
	if (finding->host)
		SAY(where, "%shost %s", *where ? " on " : "", finding->host);
	if (*finding->peer.host)
		SAY(where, "%sthe peer is on %s", *where ? "; " : "", finding->peer.host);
	return where;
}

static void print_cause(FILE *stream, const struct finding *finding, int width)
{
	char line[SENTENCE_SIZE] = "", median[DURATION_SIZE], p99[DURATION_SIZE],
	     max[DURATION_SIZE], bounds[PHRASE_SIZE];

	words_cause(finding, line);
	if (finding->observed && finding->observed < finding->cause_stalls)
		text_append(line, sizeof(line), ", observed in %" PRIu64, finding->observed);
	else if (finding->stalls)
		text_append(line, sizeof(line), ", %s", evidence_names[finding->observed > 0]);
	if (finding->max_us)
		text_append(line, sizeof(line), ". Median %s, p99 %s, max %s.",
			    words_duration(finding->median_us, median),
			    words_duration(finding->p99_us, p99),
			    words_duration(finding->max_us, max));
	text_append(line, sizeof(line), " %s", words_bounds(finding, bounds));
	print_field(stream, "Cause", line, width);
}

static void print_comparison(FILE *stream, const char *label, const struct comparison *comparison)
{
	if (comparison->count)
		fprintf(stream, "  %-*s%-18s%13s%13s\n", LABEL_WIDTH - 2, label, "",
			comparison->heads[0], comparison->heads[1]);
	for (size_t i = 0; i < comparison->count; i++)
		fprintf(stream, "%*s%-18s%13s%13s\n", LABEL_WIDTH, "", comparison->rows[i].label,
			comparison->rows[i].cells[0], comparison->rows[i].cells[1]);
}

void text_print_trial(FILE *stream, const struct trial *trial, int width)
{
	struct comparison comparison;
	char verdict[SENTENCE_SIZE];

	comparison_of_trial(trial, &comparison);
	print_comparison(stream, "Trial", &comparison);
	print_field(stream, "Verdict", comparison_verdict(trial, verdict), width);
}

static const char *say_command(const struct finding *finding, unsigned int extras,
			       const char *command, char line[PHRASE_SIZE])
{
	return extras & TEXT_PROOF && !words_objection(finding)
		       ? words_command(finding, command, line)
		       : "";
}

/* Returns how many lines it takes at the widest. */
static int print_title(FILE *stream, const struct finding *finding, const struct sentences *said,
		       int width)
{
	static const char *const marks[STATUS_COUNT] = { "", "New: ", "Known: ", "Gone: " };
	char title[2 * SENTENCE_SIZE] = "", who[PHRASE_SIZE], text[PHRASE_SIZE];
	bool is_gone = finding->status == STATUS_GONE;
	bool is_harmless = finding->impact == IMPACT_HARMLESS;

	text_append(title, sizeof(title), "%s%s%s: %s", marks[finding->status],
		    is_harmless ? "Harmless: " : "", words_finding(finding, who),
		    is_gone ? cause_table[finding->cause].title : words_totals(finding, text));
	if (is_harmless && !is_gone)
		text_append(title, sizeof(title), ": %s %s",
			    finding->stalls ? said->cost : said->pattern, said->fix);
	wrap_print(stream, title, 0, 4, width);
	return wrap_print(NULL, title, 0, 4, WIDEST);
}

/* The native frames of a runtime that could not be read are not where its program is. */
static bool is_placed(const struct stack *stack)
{
	struct excerpt folded = stack_fold(stack);

	return folded.count &&
	       (frame_is_script(folded.frames[0]) || folded.frames[0]->runtime == RUNTIME_JIT);
}

/* A place that the baseline lacks is the one to show. */
static const char *say_place(const struct finding *finding, char line[SENTENCE_SIZE])
{
	const struct site *site = finding->sites;
	char place[PHRASE_SIZE];

	*line = '\0';
	for (size_t i = finding->site_count; i--;)
		if (finding->sites[i].status == STATUS_NEW)
			site = &finding->sites[i];
	if (finding->stack_note && !is_placed(site->stack))
		return finding->stack_note;
	if (finding->site_count)
		SAY(line, "%s%s", stack_place(site->stack, place),
		    site->status == STATUS_NEW ? " (new)" : "");
	if (finding->site_count > 1)
		SAY(line, "; and %zu more place%s", finding->site_count - 1,
		    words_plural(finding->site_count - 1));
	if (finding->site_count && site->stack->note)
		SAY(line, ". %s", site->stack->note);
	return line;
}

static const char *say_before(const struct finding *finding, char line[SENTENCE_SIZE])
{
	char total[DURATION_SIZE];

	*line = '\0';
	if (finding->before.stalls)
		SAY(line, "%" PRIu64 " stall%s, %s in all", finding->before.stalls,
		    words_plural(finding->before.stalls),
		    words_duration(finding->before.stalled_us, total));
	return line;
}

/* As many of its first frames as fit on a line, to be pasted into Wireshark. */
static const char *say_filter(const struct sentences *said, char line[SENTENCE_SIZE])
{
	snprintf(line, SENTENCE_SIZE, "%.*s", WIDEST - LABEL_WIDTH, said->filter);
	if (*line && !strchr(line, '}'))
		memcpy(strrchr(line, ','), "}", sizeof("}"));
	return line;
}

static const char *setting_apart(const struct sentences *said)
{
	return strcmp(said->fix, said->one_liner) ? said->one_liner : "";
}

/* The fields that matter most and fit in `room` lines. */
static void print_brief(FILE *stream, const struct finding *finding, const struct sentences *said,
			unsigned int extras, int room, int width)
{
	char texts[8][SENTENCE_SIZE];
	bool has_setting = *setting_apart(said), has_stacks = extras & TEXT_STACKS;
	struct {
		int rank;
		const char *label, *text;
	} fields[] = {
		{ 1, "Via", words_via(finding->via, texts[6]) },
		{ 1, "Cost", words_delayed(finding, texts[7]) },
		{ finding->impact == IMPACT_UNKNOWN ? 2 : 6, "Impact", said->impact },
		{ 1, "Where", has_stacks ? "" : say_place(finding, texts[0]) },
		{ 5, finding->frames ? "Capture" : "Runs in", say_host(finding, texts[1]) },
		{ 8, "Pattern", said->calls },
		{ 3, "Why", *said->gist ? said->gist : said->pattern },
		{ has_setting && finding->advice != ADVICE_MEASURE_FIRST ? 7 : 0, "Fix",
		  said->fix },
		{ 0, "Fix", setting_apart(said) },
		{ 4, "Filter", say_filter(said, texts[2]) },
		{ 4, "Before", say_before(finding, texts[3]) },
		{ finding->impact == IMPACT_UNKNOWN ? 2 : 7, "Prove",
		  say_command(finding, extras, "try", texts[4]) },
		{ 0, "For now", say_command(finding, extras, "fix", texts[5]) },
	};
	const char *label = "";

	for (int rank = 0; rank < (int)ARRAY_SIZE(fields); rank++) {
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
			int lines = fields[i].rank == rank && *fields[i].text
					    ? wrap_print(NULL, fields[i].text, LABEL_WIDTH,
							 LABEL_WIDTH, WIDEST)
					    : 0;

			if (rank && lines > MAX(room, 0))
				fields[i].text = "";
			else
				room -= lines;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		print_field(stream, strcmp(label, fields[i].label) ? fields[i].label : "",
			    fields[i].text, width);
		label = *fields[i].text ? fields[i].label : label;
	}
}

static void print_fix(FILE *stream, const struct sentences *said, int width)
{
	print_field(stream, "Fix", said->fix, width);
	print_field(stream, "", setting_apart(said), width);
	print_field(stream, "Also", said->alternatives, width);
}

static void print_full(FILE *stream, const struct finding *finding, const struct sentences *said,
		       unsigned int extras, int width)
{
	char line[SENTENCE_SIZE];

	print_field(stream, "Via", words_via(finding->via, line), width);
	print_field(stream, "Cost", words_delayed(finding, line), width);
	print_field(stream, "Impact", said->impact, width);
	print_field(stream, finding->frames ? "Capture" : "Runs in", say_host(finding, line),
		    width);
	print_cause(stream, finding, width);
	print_field(stream, "Pattern", said->pattern, width);
	print_field(stream, "Why", said->why, width);
	print_fix(stream, said, width);
	print_field(stream, "Route", said->route, width);
	if (finding->frames)
		fprintf(stream, "  %-*s%s\n", LABEL_WIDTH - 2, "Filter", said->filter);
	print_field(stream, "Prove", say_command(finding, extras, "try", line), width);
	print_field(stream, "For now", say_command(finding, extras, "fix", line), width);
}

void text_print_finding(FILE *stream, const struct finding *finding, unsigned int extras, int width)
{
	bool is_gone = finding->status == STATUS_GONE;
	struct comparison comparison;
	char place[SENTENCE_SIZE];
	struct sentences said;
	int lines;

	sentences_write(finding, &said);
	lines = print_title(stream, finding, &said, width);
	if (finding->impact == IMPACT_HARMLESS)
		return;
	comparison_of_finding(finding, &comparison);
	if (is_gone || (extras & (TEXT_FULL | TEXT_ONLY_FIX)))
		print_comparison(stream, "Baseline", &comparison);
	if (is_gone)
		return;
	if ((extras & (TEXT_ONLY_FIX | TEXT_STACKS)) == TEXT_ONLY_FIX)
		print_field(stream, "Where", say_place(finding, place), width);
	if (extras & TEXT_ONLY_FIX)
		print_fix(stream, &said, width);
	else if (extras & TEXT_FULL)
		print_full(stream, finding, &said, extras, width);
	else
		print_brief(stream, finding, &said, extras, BRIEF_LINES - lines, width);
	if (extras & (TEXT_FULL | TEXT_STACKS)) {
		print_places(stream, finding, width);
		print_stacks(stream, finding);
	}
	if ((extras & TEXT_TIMELINE) && finding->round_count)
		text_print_timeline(stream, finding, width);
}
