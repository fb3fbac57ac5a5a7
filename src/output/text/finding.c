/* A finding and its timeline, as text. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "output/sentences.h"
#include "output/text/text.h"
#include "record/comparison.h"
#include "record/names.h"
#include "record/stack.h"
#include "record/words.h"
#include "util/text.h"

#define LABEL_WIDTH 11
#define SITES_WITH_STACKS 4
#define PROOF_PIDS 8
#define TIME_WIDTH 10
#define LANE_WIDTH 25
#define SAFE_SIZE (4 * SENTENCE_SIZE)

static int columns_of(const char *text, size_t length)
{
	int columns = 0;

	for (size_t i = 0; i < length; i++)
		columns += (text[i] & 0xc0) != 0x80;
	return columns;
}

/* The cursor is at `column`; later lines start at `indent`. */
static void print_wrapped(FILE *stream, const char *text, int column, int indent, int width)
{
	char safe[SAFE_SIZE];
	bool line_begun = false;

	for (const char *word = text_for_terminal(text, safe, sizeof(safe)); *word;) {
		size_t length = strcspn(word, " ");
		int columns = columns_of(word, length);

		if (line_begun && column + 1 + columns > width) {
			fprintf(stream, "\n%*s", indent, "");
			column = indent;
		} else if (line_begun) {
			fputc(' ', stream);
			column++;
		}
		fwrite(word, 1, length, stream);
		column += columns;
		line_begun = true;
		word += length + strspn(word + length, " ");
	}
	fputc('\n', stream);
}

void text_print_paragraph(FILE *stream, const char *text, int width)
{
	print_wrapped(stream, text, 0, 0, width);
}

static void print_field(FILE *stream, const char *label, const char *text, int width)
{
	if (!*text)
		return;
	fprintf(stream, "  %-*s", LABEL_WIDTH - 2, label);
	print_wrapped(stream, text, LABEL_WIDTH, LABEL_WIDTH, width);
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

static void print_arrow(FILE *stream, const char *label, enum side from)
{
	static const char dashes[] = "-------------------------";
	int room = MAX(LANE_WIDTH - 5 - (int)strlen(label), 0);

	fprintf(stream, "%c%.*s %s %.*s%c\n", from == SIDE_PEER ? '<' : '-', room / 2, dashes,
		label, room - room / 2, dashes, from == SIDE_PEER ? '-' : '>');
}

static void print_round(FILE *stream, const struct round *round, int width)
{
	char label[PHRASE_SIZE];

	for (size_t i = 0; i < round->count; i++) {
		const struct step *step = &round->steps[i];
		int column = TIME_WIDTH + 2 + (step->side == SIDE_PEER ? LANE_WIDTH + 1 : 0);

		words_step(step, label);
		fprintf(stream, "%*.2f  ", TIME_WIDTH, (double)step->at_us / 1000);
		if (step->kind == STEP_SEGMENT || step->kind == STEP_ACK ||
		    step->kind == STEP_RELEASE) {
			print_arrow(stream, label, step->side);
		} else {
			fprintf(stream, "%*s", column - TIME_WIDTH - 2, "");
			print_wrapped(stream, label, column, column + 2, width);
		}
	}
}

static void print_timeline(FILE *stream, const struct finding *finding, int width)
{
	char writer[4 * NAME_SIZE], peer[4 * NAME_SIZE];

	text_for_terminal(*finding->process.comm ? finding->process.comm : "writer", writer,
			  sizeof(writer));
	text_for_terminal(*finding->peer.process.comm ? finding->peer.process.comm : "peer", peer,
			  sizeof(peer));
	fprintf(stream, "\n%*s  %-*s %s\n", TIME_WIDTH, "ms", LANE_WIDTH, writer, peer);
	if (finding->first_round) {
		fputs("  The first round, which was fast:\n", stream);
		print_round(stream, finding->first_round, width);
	}
	for (size_t i = 0; i < finding->round_count; i++) {
		uint64_t repeats = finding->rounds[i].repeats;

		fputs(i ? "  A later stalled round" : "  The first stalled round", stream);
		if (repeats > 1)
			fprintf(stream, ", and %" PRIu64 " more like it", repeats - 1);
		fputs(":\n", stream);
		print_round(stream, finding->rounds[i].round, width);
	}
}

static void print_where(FILE *stream, const struct finding *finding, int width)
{
	char where[SENTENCE_SIZE] = "", workload[PHRASE_SIZE];

	if (finding->frames) {
		print_field(stream, "Capture", finding->host ? finding->host : "", width);
		return;
	}
	text_append(where, sizeof(where), "%s",
		    words_workload(finding->process.workload, workload));
	if (finding->host)
		text_append(where, sizeof(where), "%shost %s", *where ? " on " : "", finding->host);
	if (*finding->peer.host)
		text_append(where, sizeof(where), "%sthe peer is on %s", *where ? "; " : "",
			    finding->peer.host);
	print_field(stream, "Runs in", where, width);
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

/* A process chooses its own name, so no name goes into a command that someone will paste. */
static void print_proof(FILE *stream, const struct finding *finding, int width)
{
	char line[PHRASE_SIZE] = "sudo nagleprobe try";

	if (words_objection(finding))
		return;
	if (finding->pids[PROOF_PIDS])
		text_append(line, sizeof(line), " --port %u", finding->service.port);
	for (size_t i = 0; !finding->pids[PROOF_PIDS] && finding->pids[i]; i++)
		text_append(line, sizeof(line), "%s%u", i ? "," : " -p ", finding->pids[i]);
	print_field(stream, "Prove", line, width);
}

static void print_title(FILE *stream, const struct finding *finding, const struct sentences *said,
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
	print_wrapped(stream, title, 0, 4, width);
}

void text_print_finding(FILE *stream, const struct finding *finding, unsigned int extras, int width)
{
	struct comparison comparison;
	struct sentences said;

	sentences_write(finding, &said);
	print_title(stream, finding, &said, width);
	if (finding->impact == IMPACT_HARMLESS)
		return;
	print_field(stream, "Fix", said.fix, width);
	print_field(stream, "", said.one_liner, width);
	if (extras & TEXT_ONLY_FIX)
		print_field(stream, "Also", said.alternatives, width);
	comparison_of_finding(finding, &comparison);
	print_comparison(stream, "Baseline", &comparison);
	if (finding->status == STATUS_GONE || (extras & TEXT_ONLY_FIX))
		return;
	print_places(stream, finding, width);
	print_where(stream, finding, width);
	print_field(stream, "Impact", said.impact, width);
	print_cause(stream, finding, width);
	print_field(stream, "Pattern", said.pattern, width);
	print_field(stream, "Why", said.why, width);
	print_field(stream, "Also", said.alternatives, width);
	if (finding->frames) /* on one line, to be pasted into Wireshark */
		fprintf(stream, "  %-*s%s\n", LABEL_WIDTH - 2, "Filter", said.filter);
	if (extras & TEXT_PROOF)
		print_proof(stream, finding, width);
	print_stacks(stream, finding);
	if ((extras & TEXT_TIMELINE) && finding->round_count)
		print_timeline(stream, finding, width);
}
