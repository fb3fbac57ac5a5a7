#include "recording/lines.h"

#include <byteswap.h>
#include <unistr.h>

#define CHUNK ((size_t)64 * 1024)
#define BYTE_ORDER_MARK 0xfeff
#define NUL_LIMIT ((size_t)64 << 20)

struct lines {
	struct unzip *file;
	uint16_t mark; /* the file's first two bytes, which are a byte-order mark in UTF-16 */
	enum line_status ending; /* LINE_READ while the file has more */
	const char *problem;
	uint64_t endings; /* line endings passed */
	uint64_t bytes;
	bool after_cr;
	size_t start, scanned, end;
	uint16_t chunk[CHUNK / 2 + 1];
	/* A line at the limit, a chunk whose every two bytes became three, and a NUL. */
	char text[LINE_LIMIT + 2 * CHUNK];
};

struct lines *lines_new(int fd)
{
	struct lines *lines = xalloc(sizeof(*lines));

	lines->file = unzip_new(fd);
	return lines;
}

struct unzip *lines_file(const struct lines *lines)
{
	return lines->file;
}

void lines_free(struct lines *lines)
{
	unzip_free(lines->file);
	free(lines);
}

/* Windows PowerShell saves what it redirects as UTF-16. Returns false if that is not valid. */
static bool append_utf16(struct lines *lines, size_t size)
{
	size_t count = size / 2, room = sizeof(lines->text) - 1 - lines->end;
	uint16_t *units = lines->chunk;

	/* A character of two units must not be split between chunks. */
	for (size_t i = 0; i < count; i++) {
		units[i] = lines->mark == BYTE_ORDER_MARK ? units[i] : bswap_16(units[i]);
		if (i + 1 == count && (units[i] & 0xfc00) == 0xd800)
			count +=
				count == CHUNK / 2 && unzip_read(lines->file, units + count, 2) == 2
					? 1
					: -1;
	}
	if (count && !u16_to_u8(units, count, (uint8_t *)lines->text + lines->end, &room))
		return false;
	lines->end += count ? room : 0;
	return true;
}

static void refill(struct lines *lines)
{
	size_t size;

	memmove(lines->text, lines->text + lines->start, lines->end - lines->start);
	lines->end -= lines->start;
	lines->scanned -= lines->start;
	lines->start = 0;

	size = unzip_read(lines->file, lines->chunk, CHUNK);
	if (!size) {
		lines->problem = unzip_problem(lines->file);
		lines->ending = lines->problem		    ? LINE_UNREADABLE
				: unzip_is_cut(lines->file) ? LINE_END_EARLY
							    : LINE_END;
	}
	if (!lines->bytes)
		lines->mark = *lines->chunk;
	lines->bytes += size;
	if (lines->mark != BYTE_ORDER_MARK && lines->mark != bswap_16(BYTE_ORDER_MARK)) {
		memcpy(lines->text + lines->end, lines->chunk, size);
		lines->end += size;
	} else if (!append_utf16(lines, size)) {
		lines->ending = LINE_UNREADABLE;
		lines->problem = "the UTF-16 text is damaged; copy the file again";
	}
	lines->text[lines->end] = '\0';
}

static void pass_ending(struct lines *lines, size_t length)
{
	char ending = lines->text[lines->scanned];

	if (ending == '\r' || (ending == '\n' && (length || !lines->after_cr)))
		lines->endings++;
	lines->after_cr = ending == '\r';
	lines->start = ++lines->scanned;
}

static size_t pass_nuls(struct lines *lines)
{
	size_t from = lines->start, at = from;

	while (at < lines->end && !lines->text[at])
		at++;
	lines->start = lines->scanned = at;
	return at - from;
}

/* A NUL ends a line too: a crash can leave a block of them where data never reached the disk. */
enum line_status lines_next(struct lines *lines, struct line *line)
{
	size_t nuls = 0;

	for (;;) {
		lines->scanned += strcspn(lines->text + lines->scanned, "\r\n");
		line->text = lines->text + lines->start;
		line->length = lines->scanned - lines->start;
		line->number = lines->endings + 1;
		if (line->length > LINE_LIMIT || nuls > NUL_LIMIT)
			return LINE_TOO_LONG;
		if (lines->scanned < lines->end) {
			pass_ending(lines, line->length);
			nuls += pass_nuls(lines);
		} else if (lines->ending == LINE_READ) {
			refill(lines);
			continue;
		} else if (!line->length || lines->ending == LINE_UNREADABLE) {
			return lines->ending;
		} else {
			lines->start = lines->end;
		}
		if (line->length)
			return LINE_READ;
	}
}

const char *lines_problem(const struct lines *lines)
{
	return lines->problem;
}
