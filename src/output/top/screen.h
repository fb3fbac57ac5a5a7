/* Draws a view with ncurses. */
#pragma once

#include "output/top/view.h"

/* Call these between terminal_enter() and terminal_close(). */
void screen_init(void);

/* Tells the view the screen's size; at the start, and whenever that changes. */
void screen_measure(struct view *view);
void screen_draw(const struct view *view);
