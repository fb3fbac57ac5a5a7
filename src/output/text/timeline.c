#include "output/text/rows.h"

#define TIME_WIDTH 10
#define LANE_WIDTH 25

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
			wrap_print(stream, label, column, column + 2, width);
		}
	}
}

void text_print_timeline(FILE *stream, const struct finding *finding, int width)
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
