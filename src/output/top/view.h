/* What top is showing, and how keys change it. Nothing here touches the terminal. */
#pragma once

#include "output/top/table.h"

enum page { PAGE_TABLE, PAGE_FILTER, PAGE_FINDING };

/* Starts as zero but for `findings`. */
struct view {
	struct findings *findings;
	struct table table;
	char title[PHRASE_SIZE];
	uint64_t lost;

	enum page page;
	bool paused;
	size_t selected;
	bool follows; /* the selection stays with `selected_id`, not with the first row */
	uint32_t selected_id;

	/* The selected finding as text, or NULL. */
	char *detail;
	size_t detail_lines;
	size_t detail_top;

	/* The screen's size, and how many lines one page of it scrolls. */
	int columns;
	size_t page_lines;
};

/* Takes a new snapshot of the findings, unless paused. */
void view_update(struct view *view, uint64_t traced_us);
void view_resize(struct view *view, int columns, size_t page_lines);

/* Takes a byte or an ncurses key code. Returns false to quit. */
bool view_key(struct view *view, int key);

void view_clear(struct view *view);

/* Call these between terminal_enter() and terminal_close(). */
void screen_init(void);

/* Tells the view the screen's size; at the start, and whenever that changes. */
void screen_measure(struct view *view);
void screen_draw(const struct view *view);
