
#include "output/text/rows.h"
#include "output/text/text.h"
#include "record/stack.h"

static const char *say_before(const struct finding *finding, char line[SENTENCE_SIZE])
{
	*line = '\0';
	if (finding->before.stalls)
		SAY(line, "%" PRIu64 " stall%s, %s in all", finding->before.stalls,
		    words_plural(finding->before.stalls), DURATION(finding->before.stalled_us));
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

void brief_print(FILE *stream, const struct finding *finding, const struct sentences *said,
		 unsigned int extras, int room, int width)
{
	char texts[8][SENTENCE_SIZE];
	bool has_stacks = extras & TEXT_STACKS, is_unsure = finding->advice == ADVICE_MEASURE_FIRST;
	bool has_setting = *row_setting(said);
	struct {
		int rank;
		const char *label, *text;
	} fields[] = {
		{ 1, "Via", words_via(finding->via, texts[6]) },
		{ 1, "Cost", words_delayed(finding, texts[7]) },
		{ finding->impact == IMPACT_UNKNOWN ? 2 : 6, "Impact", said->impact },
		{ 1, "Where", has_stacks ? "" : row_place(finding, texts[0]) },
		{ 5, finding->frames ? "Capture" : "Runs in", row_host(finding, texts[1]) },
		{ stack_ownership(finding->stack) ? 8 : 2, "Pattern", said->calls },
		{ 3, "Why", *said->gist ? said->gist : said->pattern },
		{ 0, "Fix", has_setting && !is_unsure ? row_setting(said) : said->fix },
		{ is_unsure ? 0 : 7, "Prove", row_command(finding, extras, "try", texts[4]) },
		{ 4, "If cured", is_unsure ? row_setting(said) : "" },
		{ 4, "Filter", say_filter(said, texts[2]) },
		{ 4, "Before", say_before(finding, texts[3]) },
		{ 0, "For now", is_unsure ? "" : row_command(finding, extras, "fix", texts[5]) },
	};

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
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		row_print(stream, fields[i].label, fields[i].text, width);
}
