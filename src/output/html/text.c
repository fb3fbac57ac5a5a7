#include "output/html/text.h"

#include <stdarg.h>

#include "record/names.h"

#define TEXT_LIMIT 2560

/* Control characters and direction marks are spelled out, as they are for a terminal. */
static void print_escaped(FILE *out, const char *text)
{
	char safe[TEXT_LIMIT];

	for (const char *at = text_for_terminal(text, safe, sizeof(safe)); *at; at++) {
		if (*at == '<')
			fputs("&lt;", out);
		else if (*at == '>')
			fputs("&gt;", out);
		else if (*at == '&')
			fputs("&amp;", out);
		else if (*at == '"' || *at == '\'')
			fprintf(out, "&#%d;", *at);
		else
			fputc(*at, out);
	}
}

void html_print(FILE *out, const char *markup, ...)
{
	va_list args;

	va_start(args, markup);
	for (; *markup; markup++) {
		if (*markup == '$')
			print_escaped(out, va_arg(args, const char *));
		else
			fputc(*markup, out);
	}
	va_end(args);
}

const char *html_count(uint64_t count, char text[HTML_COUNT_SIZE])
{
	char digits[HTML_COUNT_SIZE], *out = text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return text;
}

const char *html_time(int64_t time_us, size_t from, size_t length, char text[HTML_TIME_SIZE])
{
	char whole[TIMESTAMP_SIZE];

	timestamp_format(time_us, whole);
	whole[strcspn(whole, "T")] = ' ';
	snprintf(text, HTML_TIME_SIZE, "%.*s", (int)length, whole + from);
	return text;
}
