#include "commands/gate.h"

#include "output/sentences.h"
#include "record/stack.h"

static void worst_describe(struct gate *gate, const struct finding *finding)
{
	const struct site *site = finding_main_site(finding);
	uint64_t stalls = site->status == STATUS_NEW ? site->stalls : finding->stalls;
	struct sentences said;

	sentences_write(finding, &said);
	text_append(gate->worst, sizeof(gate->worst), "%" PRIu64 " %sstall%s in %s", stalls,
		    finding->status ? "new " : "", words_plural(stalls), WORDS(finding, finding));
	if (stack_ownership(site->stack))
		text_append(gate->worst, sizeof(gate->worst), ", at %s", PLACE(site->stack));
	text_append(gate->worst, sizeof(gate->worst), " (%s)",
		    *said.one_liner ? said.one_liner : said.fix);
}

void gate_add(struct gate *gate, const struct record *record)
{
	const struct finding *finding = record->finding;

	if (record->type == RECORD_SUMMARY) {
		gate->has_ended = true;
		gate->summary = record->summary;
	}
	if (record->type != RECORD_FINDING || !finding->stalls ||
	    finding->impact == IMPACT_HARMLESS)
		return;
	if (finding->status == STATUS_KNOWN)
		gate->has_known = true;
	else if (finding->via && gate->reach != GATE_ALL)
		snprintf(gate->down_chain, sizeof(gate->down_chain), "%s",
			 *finding->process.comm ? finding->process.comm : "a process");
	else if (!gate->failing++)
		worst_describe(gate, finding);
}

int gate_judge(const struct gate *gate, int status)
{
	const struct summary *summary = &gate->summary;
	char more[PHRASE_SIZE] = "";

	if (!gate->reach || !gate->has_ended)
		return status;
	if (gate->failing > 1)
		text_append(more, sizeof(more), "; and %" PRIu64 " more finding%s",
			    gate->failing - 1, words_plural(gate->failing - 1));
	if (status)
		text_append(more, sizeof(more), "; the run itself ended with status %d", status);
	if (gate->failing) {
		log_note("failed: %s%s", gate->worst, more);
		return status ?: EXIT_STALLED;
	}
	if (summary->blind_captures || summary_is_blind(summary)) {
		log_note("failed: --fail-on-stall can't pass a capture that can't show a stall");
		return status ?: EXIT_FAILED;
	}
	if (*gate->down_chain)
		log_note("passed: the only %sstalls were down the chain, in %s; "
			 "--fail-on-stall=all counts those%s",
			 gate->has_known ? "new " : "", gate->down_chain, more);
	else
		log_note("passed: %s%s",
			 gate->has_known   ? "no stalls but those that the baseline has"
			 : summary->stalls ? "the only stalls were harmless"
			 : summary->writes || summary->holds || summary->captures
				 ? "no stalls"
				 : "no stalls, but no TCP write was seen either",
			 more);
	return status;
}
