/*
 * Borrows the terminal for ncurses, and gives it back however the program ends. There is one
 * terminal, and a signal handler must find it, so its state is the module's own.
 */
#pragma once

#include "util/util.h"

/*
 * Takes private copies of standard input and output, and changes nothing yet. False after a message
 * if they are no terminal that ncurses can drive.
 */
bool terminal_open(void);
bool terminal_enter(void);
void terminal_close(void);

int terminal_input(void);
bool terminal_hung_up(void);

/* Has ncurses take the window's present size. */
void terminal_resize(void);

int terminal_output(void);

/* Restores what it can without blocking. For a signal handler or another thread. */
void terminal_abandon(void);
