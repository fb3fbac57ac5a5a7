#include "output/sinks.h"

#include <uthash.h>

#include "record/names.h"
#include "record/stack.h"

struct line {
	UT_hash_handle hh;
	char text[];
};

struct baseline_sink {
	struct file_sink file;
	struct line *lines;
};

static void record_print(FILE *stream, const struct record *record)
{
	struct sink *json = json_sink_new(stream);

	json->put(json, record);
	sink_free(json);
}

static void line_add(struct line **lines, const struct finding *finding, const struct stack *stack)
{
	struct record record = { RECORD_STALL, NO_TIME,
				 .stall = { .connection.role = finding->role,
					    .cause = cause_table[finding->cause].group,
					    .stack = stack } };
	struct connection *connection = &record.stall.connection;
	struct line *line;
	size_t length;
	char *text;
	FILE *out = must(open_memstream(&text, &length));

	memcpy(record.stall.writer.comm, finding->process.comm, NAME_SIZE);
	(finding->role == ROLE_SERVER ? &connection->local : &connection->remote)->port =
		MIN(finding->service.port, FIRST_EPHEMERAL_PORT);
	record_print(out, &record);
	fclose(out);
	HASH_FIND_STR(*lines, text, line);
	if (!line) {
		line = xalloc(sizeof(*line) + length + 1);
		memcpy(line->text, text, length);
		HASH_ADD(hh, *lines, text, length, line);
	}
	free(text);
}

/* Harmless stalls come and go with the load, and fail no gate. */
static void finding_add(struct line **lines, const struct finding *finding)
{
	bool is_placed = false;

	if (!finding->stalls || finding->impact == IMPACT_HARMLESS)
		return;
	for (size_t i = 0; i < finding->site_count; i++) {
		struct landmark landmark;

		if (stack_landmark_frames(finding->sites[i].stack, &landmark)->count) {
			line_add(lines, finding, &landmark.stack);
			is_placed = true;
		}
	}
	if (!is_placed)
		line_add(lines, finding, NULL);
}

static int line_compare(const struct line *a, const struct line *b)
{
	return strcmp(a->text, b->text);
}

static void baseline_put(struct sink *sink, const struct record *record)
{
	struct baseline_sink *saved = container_of(sink, struct baseline_sink, file.sink);
	uint64_t count = HASH_COUNT(saved->lines);
	FILE *out = saved->file.stream;

	if (record->type == RECORD_FINDING)
		finding_add(&saved->lines, record->finding);
	if (record->type != RECORD_SUMMARY)
		return;
	record_print(out, &(struct record){ RECORD_START, NO_TIME,
					    .start = { SCHEMA_VERSION, .baseline = true } });
	HASH_SORT(saved->lines, line_compare);
	HASH_DRAIN(saved->lines, line, fputs(line->text, out));
	record_print(out, &(struct record){ RECORD_SUMMARY, NO_TIME, .summary.stalls = count });
	file_sink_check(&saved->file);
}

struct sink *baseline_sink_new(FILE *stream)
{
	return file_sink_new(sizeof(struct baseline_sink), stream, baseline_put);
}
