#include "selftest/checklist.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"

#define GRADE_WIDTH 6
#define NAME_WIDTH 14
#define TEXT_WIDTH 60

/* As many whole words as fit, and at least one. */
static int line_length(const char *text)
{
	size_t length = strcspn(text, " ");

	while (text[length]) {
		size_t longer = length + 1 + strcspn(text + length + 1, " ");

		if (longer > TEXT_WIDTH)
			break;
		length = longer;
	}
	return (int)length;
}

void checklist_print(enum grade grade, const char *name, const char *format, ...)
{
	static const char *const grades[] = { "ok", "note", "FAIL" };
	const char *label = grades[grade], *text;
	char raw[1024], safe[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	for (text = text_for_terminal(raw, safe, sizeof(safe)); *text; label = name = "") {
		int length = line_length(text);

		printf("%-*s%-*s%.*s\n", GRADE_WIDTH, label, NAME_WIDTH, name, length, text);
		text += length + strspn(text + length, " ");
	}
	/* The next check can take seconds, or print to standard error. */
	fflush(stdout);
}

bool setting_read(const char *path, char *text, size_t size)
{
	FILE *file = fopen(path, "re");
	bool found = file && fgets(text, (int)size, file);

	if (file)
		fclose(file);
	if (found)
		text[strcspn(text, "\n")] = '\0';
	return found;
}
