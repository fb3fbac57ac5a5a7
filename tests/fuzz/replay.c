/* A libFuzzer target: any bytes as a recording, through the reader, the join and every output. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "findings/stage.h"
#include "output/sinks.h"
#include "output/text/text.h"
#include "recording/reader.h"
#include "recording/replay.h"

static int open_bytes(const void *bytes, size_t size)
{
	int fd = memfd_create("recording", 0);

	if (fd < 0 || pwrite(fd, bytes, size, 0) != (ssize_t)size)
		abort();
	return fd;
}

/* What we write must read back, every line of it. */
static void check_json(const char *text, size_t length)
{
	static struct parcel parcel;
	struct reader *reader = reader_new(open_bytes(text, length), "report");
	long unread = 0;

	for (const char *line = text; *line; line = strchr(line, '\n') + 1)
		unread += strncmp(line, "{\"type\":\"finding\"", strlen("{\"type\":\"finding\"")) !=
			  0;
	while (reader_next(reader, &parcel) == READER_RECORD)
		unread -= parcel.record.type != RECORD_SUMMARY;
	reader_free(reader);
	/* But for the summary, whose sums can pass the largest number that the reader takes. */
	assert(unread == 1);
}

static void check_text(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		assert(text[i] == '\n' || ((unsigned char)text[i] >= ' ' && text[i] != 0x7f));
}

static void check_page(const char *text, size_t length)
{
	check_text(text, length);
	assert(!strstr(text, "<script") && strstr(text, "</html>") && length < 2000000);
}

static void play(struct source *source, size_t format)
{
	static void (*const checks[])(const char *, size_t) = { check_json, check_text,
								check_page };
	const struct text_style style = { .lines = true, .explain = true };
	size_t length;
	char *text;
	FILE *stream = open_memstream(&text, &length);
	struct sink *sink = format == 0	  ? json_sink_new(stream)
			    : format == 1 ? text_sink_new(stream, style)
					  : html_sink_new(stream);

	sink = findings_stage_new(sink, source, NULL);
	if (source->run(source, sink) || sink_flush(sink))
		abort();
	sink_free(sink);
	fclose(stream);
	checks[format](text, length);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct filter filter = { .selects = { .ports = { 11211 }, .port_count = !(size % 7) } };
	int fd = open_bytes(bytes, size);
	struct source *source;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	source = replay_open((char *[]){ path }, 1, &filter, true);
	if (source) {
		play(source, size % 3);
		source->close(source);
	}
	close(fd);
	return 0;
}
