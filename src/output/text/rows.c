#include "output/text/rows.h"

#include "output/text/text.h"
#include "record/stack.h"

void row_print(FILE *stream, const char *label, const char *text, int width)
{
	if (!*text)
		return;
	fprintf(stream, "  %-*s", LABEL_WIDTH - 2, label);
	wrap_print(stream, text, LABEL_WIDTH, LABEL_WIDTH, width);
}

const char *row_host(const struct finding *finding, char where[SENTENCE_SIZE])
{
	*where = '\0';
	if (finding->frames)
		return finding->host ?: "";
	SAY(where, "%s", WORDS(workload, finding->process.workload));
	if (finding->host)
		SAY(where, "%shost %s", *where ? " on " : "", finding->host);
	if (*finding->peer.host)
		SAY(where, "%sthe peer is on %s", *where ? "; " : "", finding->peer.host);
	return where;
}

const char *row_command(const struct finding *finding, unsigned int extras, const char *command,
			char line[PHRASE_SIZE])
{
	return extras & TEXT_PROOF && !words_objection(finding)
		       ? words_command(finding, command, line)
		       : "";
}

/* The native frames of a runtime that could not be read are not where its program is. */
static bool is_placed(const struct stack *stack)
{
	struct excerpt folded = stack_fold(stack);

	return folded.count &&
	       (frame_is_script(folded.frames[0]) || folded.frames[0]->runtime == RUNTIME_JIT);
}

const char *row_place(const struct finding *finding, char line[SENTENCE_SIZE])
{
	const struct site *site = finding_main_site(finding);

	*line = '\0';
	if (finding->stack_note && !is_placed(site->stack))
		return finding->stack_note;
	if (finding->site_count)
		SAY(line, "%s%s", PLACE(site->stack), site->status == STATUS_NEW ? " (new)" : "");
	if (finding->site_count > 1)
		SAY(line, "; and %zu more place%s", finding->site_count - 1,
		    words_plural(finding->site_count - 1));
	if (finding->site_count && site->stack->note)
		SAY(line, ". %s", site->stack->note);
	return line;
}

const char *row_setting(const struct sentences *said)
{
	return strcmp(said->fix, said->one_liner) ? said->one_liner : "";
}
