#include "util/util.h"

#include <ctype.h>

static int columns_of(const char *text, size_t length)
{
	int columns = 0;

	for (size_t i = 0; i < length; i++)
		columns += (text[i] & 0xc0) != 0x80;
	return columns;
}

static bool starts_with_unit(const char *text)
{
	static const char *const units[] = { " B", " us", " ms", " s", " min", " h" };

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (text_starts(text, units[i]) && !isalpha((unsigned char)text[strlen(units[i])]))
			return true;
	return false;
}

/* A number and its unit are one word. */
static size_t word_length(const char *word)
{
	size_t length = strcspn(word, " ");

	if (length && isdigit((unsigned char)word[length - 1]) && starts_with_unit(word + length))
		length += 1 + strcspn(word + length + 1, " ");
	return length;
}

int wrap_print(FILE *stream, const char *text, int column, int indent, int width)
{
	const char *safe = SAFE(text);
	int lines = 1;

	for (const char *word = safe; *word;) {
		size_t length = word_length(word);
		int columns = columns_of(word, length), gap = word > safe;
		bool breaks = gap && column + gap + columns > width;

		if (stream)
			fprintf(stream, "%s%*s%.*s", breaks ? "\n" : "", breaks ? indent : gap, "",
				(int)length, word);
		column = (breaks ? indent : column + gap) + columns;
		lines += breaks;
		word += length + strspn(word + length, " ");
	}
	if (stream)
		fputc('\n', stream);
	return lines;
}
