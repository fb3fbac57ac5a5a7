/* A finding as text: its title, its full form, its stacks and its trial. */

#include "output/text/rows.h"
#include "output/text/text.h"
#include "record/comparison.h"
#include "record/names.h"
#include "record/stack.h"

#define SITES_WITH_STACKS 4
#define BRIEF_LINES 8

/* Leaves out the outer frames that `shown` has too. */
static void print_stack(FILE *stream, const char *label, const struct stack *stack,
			const struct stack *shown)
{
	struct excerpt folded = stack_fold(stack);
	bool has_joined = false;

	for (size_t i = 0; i < folded.count && !has_joined; i++) {
		fprintf(stream, "  %-*s%s\n", LABEL_WIDTH - 2, i ? "" : label,
			SAFE(FRAME(folded.frames[i])));
		has_joined = i && !stack_has(shown, folded.frames[i - 1]) &&
			     stack_has(shown, folded.frames[i]);
	}
}

static void print_places(FILE *stream, const struct finding *finding, int width)
{
	uint64_t placed = 0;

	for (size_t i = 0; i < finding->site_count; i++) {
		row_print(stream, i ? "" : "Where",
			  FORMAT("%s (%s)", PLACE(finding->sites[i].stack),
				 WORDS(site, &finding->sites[i])),
			  width);
		placed += finding->sites[i].stalls;
	}
	if (placed && placed < finding->stalls)
		row_print(stream, "",
			  FORMAT("The place of %" PRIu64 " more is not known.",
				 finding->stalls - placed),
			  width);
	row_print(stream, placed ? "" : "Where", finding->stack_note ?: "", width);
}

static void print_stacks(FILE *stream, const struct finding *finding)
{
	for (size_t i = 0; i < MIN(finding->site_count, SITES_WITH_STACKS); i++) {
		print_stack(stream, "Held", finding->sites[i].stack, NULL);
		print_stack(stream, "Before", finding->sites[i].previous_stack,
			    finding->sites[i].stack);
	}
}

static void print_cause(FILE *stream, const struct finding *finding, int width)
{
	char line[SENTENCE_SIZE] = "";

	words_cause(finding, line);
	if (finding->observed && finding->observed < finding->cause_stalls)
		text_append(line, sizeof(line), ", observed in %" PRIu64, finding->observed);
	else if (finding->stalls)
		text_append(line, sizeof(line), ", %s", evidence_names[finding->observed > 0]);
	if (finding->max_us)
		text_append(line, sizeof(line), ". Median %s, p99 %s, max %s.",
			    DURATION(finding->median_us), DURATION(finding->p99_us),
			    DURATION(finding->max_us));
	text_append(line, sizeof(line), " %s", WORDS(bounds, finding));
	row_print(stream, "Cause", line, width);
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
	row_print(stream, "Verdict", comparison_verdict(trial, verdict), width);
}

/* Returns how many lines it takes at the widest. */
static int print_title(FILE *stream, const struct finding *finding, const struct sentences *said,
		       int width)
{
	static const char *const marks[STATUS_COUNT] = { "", "New: ", "Known: ", "Gone: " };
	char title[2 * SENTENCE_SIZE] = "";
	bool is_gone = finding->status == STATUS_GONE;
	bool is_harmless = finding->impact == IMPACT_HARMLESS;

	text_append(title, sizeof(title), "%s%s%s: %s", marks[finding->status],
		    is_harmless ? "Harmless: " : "", WORDS(finding, finding),
		    is_gone ? cause_table[finding->cause].title : WORDS(totals, finding));
	if (is_harmless && !is_gone)
		text_append(title, sizeof(title), ": %s %s",
			    finding->stalls ? said->cost : said->pattern, said->fix);
	wrap_print(stream, title, 0, 4, width);
	return wrap_print(NULL, title, 0, 4, WIDEST);
}

static void print_fix(FILE *stream, const struct sentences *said, int width)
{
	row_print(stream, "Fix", said->fix, width);
	row_print(stream, "", row_setting(said), width);
	row_print(stream, "Also", said->alternatives, width);
}

static void print_full(FILE *stream, const struct finding *finding, const struct sentences *said,
		       unsigned int extras, int width)
{
	char line[SENTENCE_SIZE];

	row_print(stream, "Via", words_via(finding->via, line), width);
	row_print(stream, "Cost", words_delayed(finding, line), width);
	row_print(stream, "Impact", said->impact, width);
	row_print(stream, finding->frames ? "Capture" : "Runs in", row_host(finding, line), width);
	print_cause(stream, finding, width);
	row_print(stream, "Pattern", said->pattern, width);
	row_print(stream, "Why", said->why, width);
	print_fix(stream, said, width);
	row_print(stream, "Route", said->route, width);
	if (finding->frames)
		fprintf(stream, "  %-*s%s\n", LABEL_WIDTH - 2, "Filter", said->filter);
	row_print(stream, "Prove", row_command(finding, extras, "try", line), width);
	row_print(stream, "For now", row_command(finding, extras, "fix", line), width);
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
		row_print(stream, "Where", row_place(finding, place), width);
	if (extras & TEXT_ONLY_FIX)
		print_fix(stream, &said, width);
	else if (extras & TEXT_FULL)
		print_full(stream, finding, &said, extras, width);
	else
		brief_print(stream, finding, &said, extras, BRIEF_LINES - lines, width);
	if (extras & (TEXT_FULL | TEXT_STACKS)) {
		print_places(stream, finding, width);
		print_stacks(stream, finding);
	}
	if ((extras & TEXT_TIMELINE) && finding->round_count)
		text_print_timeline(stream, finding, width);
}
