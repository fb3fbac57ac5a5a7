#define NCURSES_WIDECHAR 1
#include "output/top/view.h"

#include <curses.h>
#include <wchar.h>

#define HEAD_LINES 3 /* the title, the totals, and the column names or a rule */
#define LINE_SIZE 1024
#define PREVIEW_LINES 12
#define LEAST_TABLE_LINES 6

/* Without colours a pair draws as plain text. */
enum { PAIR_HEAD = 1, PAIR_ALARM };

enum align { ALIGN_LEFT, ALIGN_RIGHT, ALIGN_LEFT_KEEP_END };

enum column { PID, COMM, SERVICE, STALLS, RATE, HELD, P99, CAUSE, WORKLOAD, COLUMN_COUNT };

static const struct {
	const char *title;
	enum align align;
} columns[COLUMN_COUNT] = {
	[PID] = { "PID", ALIGN_RIGHT },
	[COMM] = { "COMM", ALIGN_LEFT },
	[SERVICE] = { "SERVICE", ALIGN_LEFT_KEEP_END },
	[STALLS] = { "STALLS", ALIGN_RIGHT },
	[RATE] = { "RATE", ALIGN_RIGHT },
	[HELD] = { "HELD", ALIGN_RIGHT },
	[P99] = { "P99", ALIGN_RIGHT },
	[CAUSE] = { "CAUSE", ALIGN_LEFT },
	[WORKLOAD] = { "WORKLOAD", ALIGN_LEFT },
};

static const struct {
	const char *name;
	enum column column;
} orders[ORDER_COUNT] = {
	[ORDER_IMPACT] = { "impact and time held", HELD },
	[ORDER_STALLS] = { "stalls", STALLS },
	[ORDER_RATE] = { "rate", RATE },
	[ORDER_P99] = { "p99", P99 },
	[ORDER_COMM] = { "name", COMM },
	[ORDER_CAUSE] = { "cause", CAUSE },
};

/* The widest layout that fits is used. A width of 0 hides a column. */
static const struct layout {
	int needs;
	bool long_causes;
	int widths[COLUMN_COUNT];
} layouts[] = {
	{ 130, true, { 7, 15, 26, 7, 7, 9, 9, 20, 80 } },
	{ 103, true, { 7, 15, 21, 7, 7, 9, 9, 20, 0 } },
	{ 80, false, { 7, 11, 15, 6, 5, 8, 8, 12, 0 } },
	{ 56, false, { 0, 11, 0, 6, 5, 8, 8, 12, 0 } },
	{ 0, false, { 0, 10, 0, 0, 0, 8, 0, 13, 0 } },
};

void screen_init(void)
{
	const char *no_color = getenv("NO_COLOR");

	if ((no_color && *no_color) || !has_colors() || start_color() == ERR)
		return;
	use_default_colors();
	init_pair(PAIR_HEAD, COLOR_CYAN, -1);
	init_pair(PAIR_ALARM, COLOR_RED, -1);
}

void screen_measure(struct view *view)
{
	view_resize(view, COLS, LINES > HEAD_LINES + 2 ? LINES - HEAD_LINES - 1 : 1);
}

/* What the locale can't show becomes a question mark. */
static size_t widen(const char *text, wchar_t wide[LINE_SIZE])
{
	char safe[LINE_SIZE];
	const char *at = text_for_terminal(text, safe, sizeof(safe));
	size_t count = 0;

	for (; *at; count++) {
		mbstate_t state = { 0 };

		if (mbrtowc(&wide[count], at, strlen(at), &state) > MB_CUR_MAX ||
		    wcwidth(wide[count]) < 0)
			wide[count] = L'?';
		do
			at++;
		while ((*at & 0xc0) == 0x80);
	}
	return count;
}

/* Draws within `width` cells, and marks a cut with a tilde. */
static void put_text(int y, int x, int width, enum align align, const char *text)
{
	wchar_t wide[LINE_SIZE], *first = wide;
	size_t count = widen(text, wide);
	int cells = wcswidth(wide, count);
	bool cut;

	width = width < COLS - x ? width : COLS - x;
	cut = cells > width;
	if (width <= 0 || move(y, align == ALIGN_RIGHT && !cut ? x + width - cells : x) == ERR)
		return;
	for (; count && cells > width - cut; count--)
		cells -= wcwidth(align == ALIGN_LEFT_KEEP_END ? *first++ : first[count - 1]);
	if (cut && align == ALIGN_LEFT_KEEP_END)
		addch('~');
	if (count)
		addnwstr(first, (int)count);
	if (cut && align != ALIGN_LEFT_KEEP_END)
		addch('~');
}

static void put_line(int y, attr_t style, const char *text)
{
	attrset(style);
	mvhline(y, 0, ' ' | style, COLS);
	put_text(y, 0, COLS, ALIGN_LEFT, text);
}

static void format_count(double count, char *text, size_t size)
{
	if (count < 1e5)
		snprintf(text, size, "%.0f", count);
	else if (count < 1e7)
		snprintf(text, size, "%.0fk", count / 1e3);
	else
		snprintf(text, size, "%.0fM", count / 1e6);
}

static void format_rate(double rate, char *text, size_t size)
{
	if (rate < 999.5)
		snprintf(text, size, "%.*f/s", rate > 0 && rate < 9.95, rate);
	else
		snprintf(text, size, "%.0fk/s", rate / 1e3);
}

static const char *cell_text(const struct row *row, enum column column, bool long_causes,
			     char text[PHRASE_SIZE])
{
	snprintf(text, PHRASE_SIZE, "-");
	if (column == PID && row->pid)
		snprintf(text, PHRASE_SIZE, "%" PRIu32, row->pid);
	else if (column == COMM && row->comm[0])
		return row->comm;
	else if (column == SERVICE)
		return row->service;
	else if (column == STALLS && row->stalls)
		format_count((double)row->stalls, text, PHRASE_SIZE);
	else if (column == RATE && row->stalls)
		format_rate(row->rate, text, PHRASE_SIZE);
	else if (column == HELD && row->stalls)
		words_duration(row->stalled_us, text);
	else if (column == P99 && row->p99_us)
		words_duration(row->p99_us, text);
	else if (column == CAUSE && row->harmless)
		return "harmless";
	else if (column == CAUSE)
		snprintf(text, PHRASE_SIZE, "%s%s",
			 long_causes ? cause_table[row->cause].title : cause_names[row->cause],
			 row->inferred ? "?" : "");
	else if (column == WORKLOAD)
		return row->workload;
	return text;
}

/* With no row, draws the names of the columns. */
static void draw_row(const struct view *view, int y, const struct row *row, bool selected)
{
	attr_t style = !row ? COLOR_PAIR(PAIR_HEAD) | A_BOLD : selected ? A_REVERSE : A_NORMAL;
	const struct layout *layout = layouts;
	char text[PHRASE_SIZE];
	int x = 1;

	while (layout->needs > COLS)
		layout++;
	put_line(y, style, selected ? ">" : "");
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		bool sorted = !row && column == orders[view->table.order].column;

		if (!layout->widths[column])
			continue;
		attrset(style | (sorted ? A_REVERSE : 0));
		put_text(y, x, layout->widths[column], columns[column].align,
			 row ? cell_text(row, column, layout->long_causes, text)
			     : columns[column].title);
		x += layout->widths[column] + 1;
	}
}

static void draw_detail(const struct view *view, int rule_y, size_t first_line)
{
	const char *at = view->detail ?: "";
	int y = rule_y + 1;

	attrset(COLOR_PAIR(PAIR_HEAD));
	mvhline(rule_y, 0, '-' | COLOR_PAIR(PAIR_HEAD), COLS);
	for (size_t number = 0; *at && y < LINES - 1; number++) {
		size_t length = strcspn(at, "\n");

		if (number >= first_line)
			put_line(y++, number ? A_NORMAL : A_BOLD, FORMAT("%.*s", (int)length, at));
		at += length + (at[length] == '\n');
	}
}

static void draw_table(const struct view *view)
{
	const struct table *table = &view->table;
	size_t room = view->page_lines, first;
	size_t preview = view->detail_lines < PREVIEW_LINES ? view->detail_lines : PREVIEW_LINES;

	if (table->count && room > LEAST_TABLE_LINES + preview) {
		room -= preview + 1;
		draw_detail(view, HEAD_LINES + (int)room, 0);
	}
	draw_row(view, HEAD_LINES - 1, NULL, false);
	first = view->selected < room ? 0 : view->selected - room + 1;
	for (size_t i = first; i < table->count && i < first + room; i++)
		draw_row(view, HEAD_LINES + (int)(i - first), table->rows[i], i == view->selected);
	if (!table->count)
		put_line(HEAD_LINES + 1, A_NORMAL,
			 table->total ? " No finding matches the filter. Esc clears it."
				      : " No stalls so far.");
}

static void draw_head(const struct view *view)
{
	const struct table *table = &view->table;
	uint64_t seconds = table->traced_us / 1000000;
	char line[LINE_SIZE] = "";
	int length;

	if (view->lost)
		text_append(line, sizeof(line), "%" PRIu64 " event%s lost  ", view->lost,
			    words_plural(view->lost));
	text_append(line, sizeof(line), "%s%" PRIu64 ":%02" PRIu64 ":%02" PRIu64,
		    view->paused ? "PAUSED  " : "", seconds / 3600, seconds / 60 % 60,
		    seconds % 60);
	length = (int)strlen(line);
	attrset(A_BOLD);
	put_text(0, 0, COLS - length - 1, ALIGN_LEFT, view->title);
	attrset(view->lost || view->paused ? COLOR_PAIR(PAIR_ALARM) | A_BOLD : A_NORMAL);
	put_text(0, COLS > length ? COLS - length : 0, length, ALIGN_LEFT, line);

	snprintf(line, sizeof(line), "%" PRIu64 " stall%s, %s held; %zu finding%s by %s%s",
		 table->stalls, words_plural(table->stalls),
		 table->stalls ? DURATION(table->stalled_us) : "no time", table->total,
		 words_plural(table->total), orders[table->order].name,
		 table->reversed ? ", reversed" : "");
	if (table->filter[0])
		text_append(line, sizeof(line), "; %zu with \"%s\"", table->count, table->filter);
	put_line(1, A_NORMAL, line);
}

static void draw_keys(const struct view *view)
{
	const char *pause = view->paused ? "resume" : "pause";
	char line[LINE_SIZE];

	if (view->page == PAGE_FILTER)
		snprintf(line, sizeof(line), "Filter: %s_   Enter keep  Esc clear",
			 view->table.filter);
	else if (view->page == PAGE_FINDING)
		snprintf(line, sizeof(line), "q quit  Esc back  p %s%s", pause,
			 view->detail_lines > view->page_lines ? "  Up/Down scroll" : "");
	else
		snprintf(line, sizeof(line),
			 "q quit  Enter open  s sort  r reverse  / filter  p %s    ? = inferred",
			 pause);
	put_line(LINES - 1, A_REVERSE, line);
}

void screen_draw(const struct view *view)
{
	erase();
	draw_head(view);
	if (view->page == PAGE_FINDING)
		draw_detail(view, HEAD_LINES - 1, view->detail_top);
	else
		draw_table(view);
	draw_keys(view);
	attrset(A_NORMAL);
	refresh();
}
