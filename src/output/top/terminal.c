#include "output/top/terminal.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>

#define PLAIN_TRACE "use the plain trace: the same command without \"top\""
#define ESCAPE_DELAY_MS 50

static struct {
	int input, output;
	FILE *input_stream, *output_stream;
	SCREEN *screen;
	struct termios modes;
	char farewell[256]; /* what endwin() would send, which a signal handler may not call */
	size_t farewell_length;
} terminal;

static void add_farewell(const char *capability)
{
	const char *codes = tigetstr(capability);

	/* Padding, which only terminals of the 1980s ask for, is left out. */
	if (codes)
		text_append(terminal.farewell, sizeof(terminal.farewell), "%.*s",
			    (int)strcspn(codes, "$"), codes);
	terminal.farewell_length = strlen(terminal.farewell);
}

static bool load_description(void)
{
	const char *name = getenv("TERM");
	bool usable;
	int error;

	if (setupterm(NULL, STDOUT_FILENO, &error) == ERR) {
		log_error(
			"top doesn't know the terminal type '%s'; set TERM=xterm, or " PLAIN_TRACE,
			name ?: "");
		return false;
	}
	usable = tigetstr("cup");
	add_farewell("sgr0");
	add_farewell("cnorm");
	add_farewell("rmkx");
	add_farewell("rmcup");
	del_curterm(cur_term);
	if (!usable)
		log_error("top needs a terminal that can move its cursor, and '%s' "
			  "can't; " PLAIN_TRACE,
			  name);
	return usable;
}

bool terminal_open(void)
{
	if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &terminal.modes)) {
		log_error("top needs a terminal; for a pipe, a file or a script, " PLAIN_TRACE);
		return false;
	}
	terminal.input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	terminal.output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return load_description();
}

void terminal_abandon(void)
{
	if (!terminal.screen)
		return;
	tcsetattr(terminal.input, TCSANOW, &terminal.modes);
	if (poll(&(struct pollfd){ .fd = terminal.output, .events = POLLOUT }, 1, 0) > 0)
		(void)!write(terminal.output, terminal.farewell, terminal.farewell_length);
}

static void on_fatal_signal(int number)
{
	terminal_abandon();
	raise(number);
}

/* The session handles the signals that ask for an orderly end; these are the others that kill. */
static void catch_fatal_signals(void)
{
	struct sigaction action = { .sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND };
	struct sigaction before;

	for (int number = 1; number <= SIGRTMAX; number++) {
		bool harmless = number == SIGCHLD || number == SIGCONT || number == SIGURG ||
				number == SIGWINCH || number == SIGTSTP || number == SIGTTIN ||
				number == SIGTTOU;

		if (!harmless && !sigaction(number, NULL, &before) && before.sa_handler == SIG_DFL)
			sigaction(number, &action, NULL);
	}
}

bool terminal_enter(void)
{
	setlocale(LC_CTYPE, "");
	terminal.input_stream = fdopen(terminal.input, "r");
	terminal.output_stream = fdopen(terminal.output, "w");
	catch_fatal_signals();
	if (terminal.input_stream && terminal.output_stream)
		terminal.screen = newterm(NULL, terminal.output_stream, terminal.input_stream);
	if (!terminal.screen) {
		log_error("top can't take over the terminal; " PLAIN_TRACE);
		return false;
	}
	atexit(terminal_close);
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	return true;
}

void terminal_close(void)
{
	SCREEN *screen = terminal.screen;

	if (!screen)
		return;
	endwin();
	terminal.screen = NULL;
	delscreen(screen);
	fclose(terminal.input_stream);
	fclose(terminal.output_stream);
}

int terminal_output(void)
{
	return terminal.output;
}

int terminal_input(void)
{
	return terminal.input;
}

bool terminal_hung_up(void)
{
	struct pollfd input = { .fd = terminal.input };

	return poll(&input, 1, 0) > 0;
}

void terminal_resize(void)
{
	struct winsize size;

	if (!ioctl(terminal.output, TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
		resizeterm(size.ws_row, size.ws_col);
	clearok(curscr, TRUE);
}
