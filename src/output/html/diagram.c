/*
 * The lifelines are the picture's two edges, and each step has a row between them. Rows are not to
 * scale, since microseconds and tens of milliseconds must both be read; a long wait gets a row of
 * its own.
 */
#include "output/html/parts.h"

#include "output/html/text.h"
#include "record/words.h"

#define WRAP_COLUMNS 36 /* what fits between the lifelines on a phone */
#define LINE_HEIGHT 15
#define ROW_PADDING 9
#define ARROW_HEIGHT 8
#define WAIT_HEIGHT 52
#define LONG_WAIT_US 2000
#define LABEL_INSET 14

struct layout {
	int label_y[ROUND_STEPS];
	int y[ROUND_STEPS];	 /* where the step meets its lifeline */
	int wait_y[ROUND_STEPS]; /* of the long wait before it, or 0 */
	int height;
};

static const char *const edge_x[SIDE_COUNT] = { [SIDE_WRITER] = "0", [SIDE_PEER] = "100%" };

static bool is_arrow(const struct step *step)
{
	return step->kind == STEP_SEGMENT || step->kind == STEP_ACK || step->kind == STEP_RELEASE;
}

/* Copies the label's next line, broken at a space, and returns what is left. */
static const char *take_line(const char *label, char line[PHRASE_SIZE])
{
	size_t length = strlen(label);

	if (length > WRAP_COLUMNS) {
		const char *space = memrchr(label, ' ', WRAP_COLUMNS + 1);

		length = space ? (size_t)(space - label) : strcspn(label, " ");
	}
	snprintf(line, PHRASE_SIZE, "%.*s", (int)length, label);
	return label + length + (label[length] == ' ');
}

static int count_lines(const struct step *step)
{
	char label[PHRASE_SIZE], line[PHRASE_SIZE];
	int count = 1;

	for (const char *rest = take_line(words_step(step, label), line); *rest; count++)
		rest = take_line(rest, line);
	return count;
}

static void lay_out(const struct round *round, struct layout *layout)
{
	int y = ROW_PADDING;

	for (size_t i = 0; i < round->count; i++) {
		const struct step *step = &round->steps[i];

		if (i && step->at_us - step[-1].at_us >= LONG_WAIT_US) {
			layout->wait_y[i] = y + WAIT_HEIGHT / 2;
			y += WAIT_HEIGHT;
		}
		layout->label_y[i] = y + LINE_HEIGHT - 3;
		layout->y[i] = y + LINE_HEIGHT / 2 + 1;
		y += count_lines(step) * LINE_HEIGHT;
		if (is_arrow(step)) {
			layout->y[i] = y + 3;
			y += ARROW_HEIGHT;
		}
		y += ROW_PADDING;
	}
	layout->height = y;
}

static void print_span(FILE *out, enum side side, const char *class, int from, int to)
{
	fprintf(out,
		"<rect class=\"%s\" x=\"%s\" y=\"%d\" width=\"10\" height=\"%d\" "
		"transform=\"translate(-5)\"/>\n",
		class, edge_x[side], from, to - from);
}

/* A hold lasts until its release; a timer runs until it fires or any segment carries the ACK. */
static void print_spans(FILE *out, const struct round *round, const struct layout *layout)
{
	int held = 0, armed[SIDE_COUNT] = { 0 };

	for (size_t i = 0; i < round->count; i++) {
		const struct step *step = &round->steps[i];
		int *timer = &armed[step->side];

		if (step->kind == STEP_HOLD && !held) {
			held = layout->y[i];
		} else if (step->kind == STEP_RELEASE && held) {
			print_span(out, SIDE_WRITER, "hold", held, layout->y[i]);
			held = 0;
		} else if (step->kind == STEP_ACK_PUT_OFF && !*timer) {
			*timer = layout->y[i];
		} else if ((step->kind == STEP_TIMER || is_arrow(step)) && *timer) {
			print_span(out, step->side, "timer", *timer, layout->y[i]);
			*timer = 0;
		}
	}
	if (held)
		print_span(out, SIDE_WRITER, "hold", held, layout->height);
}

static void print_label(FILE *out, const struct step *step, int y)
{
	static const char *const emphasis[STEP_COUNT] = {
		[STEP_HOLD] = " alarm",
		[STEP_TIMER] = " strong",
		[STEP_MODE] = " change",
		[STEP_PINGPONG] = " change",
	};
	bool at_left = step->side == SIDE_WRITER;
	const char *anchor = is_arrow(step) ? "middle" : at_left ? "start" : "end";
	int inset = is_arrow(step) ? 0 : at_left ? LABEL_INSET : -LABEL_INSET;
	char label[PHRASE_SIZE], line[PHRASE_SIZE];

	for (const char *rest = words_step(step, label); *rest; y += LINE_HEIGHT) {
		rest = take_line(rest, line);
		fprintf(out, "<text class=\"%s%s\" x=\"%s\" dx=\"%d\" y=\"%d\">", anchor,
			emphasis[step->kind] ?: "", is_arrow(step) ? "50%" : edge_x[step->side],
			inset, y);
		html_print(out, "$</text>", line);
	}
}

static void print_step(FILE *out, const struct step *step, int y, int label_y)
{
	const char *x = edge_x[step->side];

	fprintf(out, "<g%s><text class=\"end time\" x=\"-14\" y=\"%d\">%.*f</text>",
		step->evidence == EVIDENCE_INFERRED ? " class=\"inferred\"" : "", y + 4,
		step->at_us > -1000000 && step->at_us < 1000000 ? 2 : 0, (double)step->at_us / 1e3);
	if (is_arrow(step))
		fprintf(out, "<line class=\"arrow\" x1=\"%s\" x2=\"%s\" y1=\"%d\" y2=\"%d\"/>", x,
			edge_x[!step->side], y, y);
	else if (step->kind == STEP_MODE || step->kind == STEP_PINGPONG)
		fprintf(out, "<use href=\"#diamond\" x=\"%s\" y=\"%d\"/>", x, y);
	else
		fprintf(out, "<circle cx=\"%s\" cy=\"%d\" r=\"3.5\"/>", x, y);
	print_label(out, step, label_y);
	fputs("</g>\n", out);
}

static void print_wait(FILE *out, const struct step *step, int y)
{
	fprintf(out,
		"<rect class=\"wait\" width=\"100%%\" y=\"%d\" height=\"%d\"/>"
		"<text class=\"middle waited\" x=\"50%%\" y=\"%d\">",
		y - WAIT_HEIGHT / 2, WAIT_HEIGHT - ROW_PADDING, y);
	html_print(out, "$ later</text>\n", DURATION(step->at_us - step[-1].at_us));
}

static const char *name_or(const struct process *process, const char *otherwise)
{
	return process->comm[0] ? process->comm : otherwise;
}

void diagram_print(FILE *out, const struct finding *finding, const struct round *round,
		   const char *caption)
{
	struct layout layout = { 0 };

	lay_out(round, &layout);
	html_print(out,
		   "<figure class=\"sequence\"><figcaption>$</figcaption>\n"
		   "<div class=\"ends\"><small>ms</small><b>$</b><b>$</b></div>\n"
		   "<svg role=\"group\" aria-label=\"Sequence diagram\"",
		   caption, name_or(&finding->process, "writer"),
		   name_or(&finding->peer.process, "peer"));
	fprintf(out, " height=\"%d\">\n", layout.height);
	for (size_t i = 0; i < round->count; i++)
		if (layout.wait_y[i])
			print_wait(out, &round->steps[i], layout.wait_y[i]);
	for (int side = 0; side < SIDE_COUNT; side++)
		fprintf(out, "<line class=\"life\" x1=\"%s\" x2=\"%s\" y2=\"100%%\"/>\n",
			edge_x[side], edge_x[side]);
	print_spans(out, round, &layout);
	for (size_t i = 0; i < round->count; i++)
		print_step(out, &round->steps[i], layout.y[i], layout.label_y[i]);
	fputs("</svg></figure>\n", out);
}
