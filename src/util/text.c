#include "util/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Returns the length of the character at `bytes`, or 0 if it is not valid UTF-8. */
static size_t decode(const unsigned char *bytes, size_t length, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t need = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || need > length)
		return 0;
	*code &= 0xff >> (need + 1);
	for (size_t i = 1; i < need; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < smallest[need] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return need;
}

/* C0 and C1 controls, line separators and the marks that change the direction of text. */
static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

static const char *escape(const char *bytes, size_t length, bool terminal, char *out, size_t size)
{
	size_t used = 0;

	for (size_t at = 0; at < length;) {
		uint32_t code;
		size_t step = decode((const unsigned char *)bytes + at, length - at, &code);

		if (step && !(terminal && steers_terminal(code))) {
			if (used + step >= size)
				break;
			while (step--)
				out[used++] = bytes[at++];
		} else {
			if (used + 4 >= size)
				break;
			used += snprintf(out + used, 5, "\\x%02x", (unsigned char)bytes[at++]);
		}
	}
	out[used] = '\0';
	return out;
}

const char *text_from_bytes(const char *bytes, size_t length, char *out, size_t size)
{
	return escape(bytes, strnlen(bytes, length), false, out, size);
}

const char *text_for_terminal(const char *text, char *out, size_t size)
{
	return escape(text, strlen(text), true, out, size);
}

void text_append(char *out, size_t size, const char *format, ...)
{
	size_t used = strlen(out), last = size - 1;
	va_list args;
	uint32_t code;
	int wanted;

	va_start(args, format);
	wanted = vsnprintf(out + used, size - used, format, args);
	va_end(args);
	if (wanted <= 0 || used + wanted < size || last == used)
		return;
	do
		last--;
	while (last > used && (out[last] & 0xc0) == 0x80);
	if (!decode((const unsigned char *)out + last, size - 1 - last, &code))
		out[last] = '\0';
}
