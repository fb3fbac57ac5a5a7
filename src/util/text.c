#include "util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistr.h>

bool text_steers_terminal(uint32_t code)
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
		int step = u8_mbtoucr(&code, (const uint8_t *)bytes + at, length - at);

		if (step > 0 && !(terminal && text_steers_terminal(code))) {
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

char *text_append(char *out, size_t size, const char *format, ...)
{
	size_t used = strlen(out), last = size - 1;
	va_list args;
	uint32_t code;
	int wanted;

	va_start(args, format);
	wanted = vsnprintf(out + used, size - used, format, args);
	va_end(args);
	if (wanted <= 0 || used + wanted < size || last == used)
		return out;
	do
		last--;
	while (last > used && (out[last] & 0xc0) == 0x80);
	if (u8_mbtoucr(&code, (const uint8_t *)out + last, size - 1 - last) < 0)
		out[last] = '\0';
	return out;
}
