#include "record/comparison.h"

enum form { COUNT, KNOWN_COUNT, TIME };

static struct comparison_row *row_add(struct comparison *comparison, const char *label,
				      enum form form, uint64_t before, uint64_t after)
{
	struct comparison_row *row = &comparison->rows[comparison->count++];
	const uint64_t values[] = { before, after };

	row->label = label;
	for (int i = 0; i < 2; i++) {
		if (form != COUNT && !values[i])
			snprintf(row->cells[i], sizeof(row->cells[i]), "-");
		else if (form == TIME)
			words_duration(values[i], row->cells[i]);
		else
			snprintf(row->cells[i], sizeof(row->cells[i]), "%" PRIu64, values[i]);
	}
	return row;
}

void comparison_of_trial(const struct trial *trial, struct comparison *comparison)
{
	const struct trial_half *a = &trial->before, *b = &trial->after, *halves[] = { a, b };
	struct comparison_row *each;

	*comparison = (struct comparison){ .heads = { "As it is", "TCP_NODELAY" } };
	row_add(comparison, "Exchanges", COUNT, a->exchanges, b->exchanges);
	row_add(comparison, "Stalls", COUNT, a->stalls, b->stalls);
	row_add(comparison, "Median exchange", TIME, a->median_us, b->median_us);
	if (trial->again.median_us)
		row_add(comparison, "  once put back", TIME, trial->again.median_us, 0);
	row_add(comparison, "p99 exchange", TIME, a->p99_us, b->p99_us);
	row_add(comparison, "Segments sent", COUNT, a->segments, b->segments);
	each = row_add(comparison, "Segments in each", KNOWN_COUNT, 0, 0);
	for (int i = 0; i < 2; i++)
		if (halves[i]->exchanges)
			snprintf(each->cells[i], sizeof(each->cells[i]), "%.1f",
				 (double)halves[i]->segments / (double)halves[i]->exchanges);
	if (!a->delayed.requests)
		return;
	row_add(comparison, "Answers given", KNOWN_COUNT, a->delayed.of, b->delayed.of);
	row_add(comparison, "Requests delayed", COUNT, a->delayed.requests, b->delayed.requests);
	row_add(comparison, "Median delay", TIME, a->delayed.median_us, b->delayed.median_us);
}

void comparison_of_finding(const struct finding *finding, struct comparison *comparison)
{
	const struct figures *before = &finding->before;

	*comparison = (struct comparison){ .heads = { "Before", "After" } };
	if (!before->stalls)
		return;
	if (before->exchanges || finding->exchanges)
		row_add(comparison, "Exchanges", KNOWN_COUNT, before->exchanges,
			finding->exchanges);
	row_add(comparison, "Stalls", COUNT, before->stalls, finding->stalls);
	row_add(comparison, "Time held", TIME, before->stalled_us, finding->stalled_us);
	row_add(comparison, "Median stall", TIME, before->median_us, finding->median_us);
	row_add(comparison, "p99 stall", TIME, before->p99_us, finding->p99_us);
}

/* For as many bytes, since the two halves can have exchanges of other sizes. */
static void savings_add(const struct trial *trial, char text[SENTENCE_SIZE])
{
	double saved = 1 - (double)trial->before.segments * (double)trial->after.bytes /
				   ((double)trial->after.segments * (double)trial->before.bytes);

	text_append(text, SENTENCE_SIZE, " Nagle saves %s segments here.",
		    saved >= 0.01 ? FORMAT("%.0f%% of the", 100 * saved) : "no");
}

const char *comparison_verdict(const struct trial *trial, char text[SENTENCE_SIZE])
{
	static const char *const titles[TRIAL_VERDICTS] = { "Inconclusive", "Cured", "No gain",
							    "Worse" };
	bool has_reason = trial->because && *trial->because;

	*text = '\0';
	text_append(text, SENTENCE_SIZE, "%s%s%s.", titles[trial->verdict], has_reason ? ": " : "",
		    has_reason ? trial->because : "");
	if (trial->withdraws && trial->before.bytes && trial->after.segments)
		savings_add(trial, text);
	if (trial->sockets)
		text_append(text, SENTENCE_SIZE, " TCP_NODELAY was set on %" PRIu64 " socket%s, %s",
			    trial->sockets, words_plural(trial->sockets),
			    trial->kept	      ? "and lasts only until they close."
			    : trial->restored ? "and put back."
			    : trial->in_doubt ? ""
					      : "and could not be put back on all.");
	if (trial->in_doubt)
		text_append(text, SENTENCE_SIZE,
			    "and stays on %" PRIu64 ", where the program read it.",
			    trial->in_doubt);
	return text;
}

const char *comparison_totals(const struct summary *summary, char text[PHRASE_SIZE])
{
	snprintf(text, PHRASE_SIZE, "Against the baseline: %u new, %u known, %u gone.",
		 summary->new_findings, summary->known_findings, summary->gone_findings);
	if (summary->idle_findings)
		text_append(text, PHRASE_SIZE,
			    " %u more can't be judged: no traffic of theirs was seen, or --min is "
			    "above their stalls.",
			    summary->idle_findings);
	return text;
}
