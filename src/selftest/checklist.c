#include "selftest/checklist.h"

#define GRADE_WIDTH 6
#define NAME_WIDTH 14
#define INDENT (GRADE_WIDTH + NAME_WIDTH)
#define TEXT_WIDTH 60

void checklist_line(enum grade grade, const char *name, const char *text)
{
	static const char *const grades[] = { "ok", "note", "FAIL" };

	printf("%-*s%-*s", GRADE_WIDTH, grades[grade], NAME_WIDTH, name);
	wrap_print(stdout, text, INDENT, INDENT, INDENT + TEXT_WIDTH);
	/* The next check can take seconds, or print to standard error. */
	fflush(stdout);
}
