#include "output/top/view.h"

#include <curses.h>

#include "output/text/text.h"

#define KEY_ESCAPE 27
#define KEY_DELETE 127
#define CONTROL(letter) ((letter)&0x1f)

static bool get_selected(const struct view *view, struct finding *finding)
{
	size_t count;

	if (!view->table.count)
		return false;
	/* Records may have come since the snapshot, and moved the ranks. */
	count = findings_rank(view->findings, view->table.traced_us);
	for (size_t i = 0; i < count; i++) {
		findings_get(view->findings, (view->table.rows[view->selected]->rank + i) % count,
			     finding);
		if (finding->serial == view->selected_id)
			return true;
	}
	return false;
}

static size_t moved(size_t position, long step, size_t count)
{
	if (step < 0)
		return position > (size_t)-step ? position + step : 0;
	return position + step < count ? position + step : count ? count - 1 : 0;
}

static void scroll_detail(struct view *view, long step)
{
	size_t hidden =
		view->detail_lines > view->page_lines ? view->detail_lines - view->page_lines : 0;

	view->detail_top = moved(view->detail_top, step, hidden + 1);
}

static void render_detail(struct view *view)
{
	struct finding finding;
	size_t length = 0;
	FILE *stream;

	free(view->detail);
	view->detail = NULL;
	view->detail_lines = 0;
	stream = get_selected(view, &finding) ? open_memstream(&view->detail, &length) : NULL;
	if (stream) {
		text_print_finding(stream, &finding,
				   view->page == PAGE_FINDING ? TEXT_FULL | TEXT_TIMELINE : 0,
				   view->columns - 1);
		fclose(stream);
	}
	for (size_t i = 0; i < length; i++)
		view->detail_lines += view->detail[i] == '\n';
	scroll_detail(view, 0);
}

static void select_row(struct view *view, size_t index)
{
	view->selected = moved(index, 0, view->table.count);
	if (view->table.count)
		view->selected_id = view->table.rows[view->selected]->id;
	render_detail(view);
}

static void keep_selection(struct view *view)
{
	size_t index = view->follows ? view->selected : 0;

	for (size_t i = 0; view->follows && i < view->table.count; i++)
		if (view->table.rows[i]->id == view->selected_id)
			index = i;
	select_row(view, index);
}

void view_update(struct view *view, uint64_t traced_us)
{
	if (view->paused)
		return;
	table_update(&view->table, view->findings, traced_us);
	keep_selection(view);
}

void view_resize(struct view *view, int columns, size_t page_lines)
{
	view->columns = columns;
	view->page_lines = page_lines;
	render_detail(view);
}

static void rearrange(struct view *view)
{
	table_arrange(&view->table);
	view->follows = false;
	keep_selection(view);
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_erase(int key)
{
	return key == KEY_BACKSPACE || key == KEY_DELETE || key == '\b';
}

static void edit_filter(struct view *view, int key)
{
	char *filter = view->table.filter;
	size_t length = strlen(filter);

	if (is_erase(key)) {
		while (length && (filter[--length] & 0xc0) == 0x80)
			;
	} else if (key == KEY_ESCAPE || key == CONTROL('U')) {
		length = 0;
	} else if (key >= ' ' && key <= 0xff && length + 1 < FILTER_SIZE) {
		filter[length++] = (char)key;
	}
	filter[length] = '\0';
	if (is_enter(key) || key == KEY_ESCAPE)
		view->page = PAGE_TABLE;
	rearrange(view);
}

static long step_of(const struct view *view, int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -(long)view->page_lines;
	case KEY_NPAGE:
		return (long)view->page_lines;
	case KEY_HOME:
	case 'g':
		return -INT32_MAX;
	case KEY_END:
	case 'G':
		return INT32_MAX;
	default:
		return 0;
	}
}

static void turn_to(struct view *view, enum page page)
{
	view->page = page;
	view->follows = true;
	view->detail_top = 0;
	render_detail(view);
}

static void table_key(struct view *view, int key)
{
	if (step_of(view, key)) {
		view->follows = true;
		select_row(view, moved(view->selected, step_of(view, key), view->table.count));
	} else if ((is_enter(key) || key == KEY_RIGHT) && view->table.count) {
		turn_to(view, PAGE_FINDING);
	} else if (key == 's') {
		view->table.order = (view->table.order + 1) % ORDER_COUNT;
		rearrange(view);
	} else if (key == 'r') {
		view->table.reversed = !view->table.reversed;
		rearrange(view);
	} else if (key == '/' || key == 'f') {
		view->page = PAGE_FILTER;
	} else if (key == KEY_ESCAPE) {
		edit_filter(view, key);
	}
}

bool view_key(struct view *view, int key)
{
	if (view->page == PAGE_FILTER)
		edit_filter(view, key);
	else if (key == 'q' || key == 'Q')
		return false;
	else if (key == 'p' || key == ' ')
		view->paused = !view->paused;
	else if (view->page == PAGE_TABLE)
		table_key(view, key);
	else if (key == KEY_ESCAPE || key == KEY_LEFT || is_enter(key) || is_erase(key))
		turn_to(view, PAGE_TABLE);
	else
		scroll_detail(view, step_of(view, key));
	return true;
}

void view_clear(struct view *view)
{
	table_clear(&view->table);
	free(view->detail);
	view->detail = NULL;
}
