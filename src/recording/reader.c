#include "recording/reader.h"

#include <json_tokener.h>
#include <unistr.h>

#include "capture/capture.h"
#include "recording/lines.h"

#define NESTING_LIMIT 32
#define WARNING_LIMIT 10
#define UNKNOWN_LIMIT 16
#define UNKNOWN_NAME_SIZE 48
#define PREAMBLE_LIMIT 100 /* lines that may come before the first record */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define OTHER_CAPTURES ". If this is a packet capture, convert it with: editcap FILE new.pcapng"
#define RECORD_OPENING "{\"type\":"

struct unknown {
	const char *what;
	char name[UNKNOWN_NAME_SIZE + 1];
};

struct reader {
	const char *name;
	struct lines *lines;
	json_tokener *tokener;
	struct decoder decoder;
	struct line line; /* what is left of it */
	bool is_recording;
	bool has_prefixes; /* its first record had text before it, as a log puts on each line */
	uint64_t warnings;

	/* Until a record shows that this is a recording, its faults are kept for one message. */
	uint64_t preamble_lines;
	uint64_t preamble_start;
	char preamble_problem[DECODE_PROBLEM_SIZE];

	size_t unknown_count;
	struct unknown unknown[UNKNOWN_LIMIT];
};

void reader_warn(struct reader *reader, const char *message)
{
	if (++reader->warnings <= WARNING_LIMIT)
		log_warning("%s: line %" PRIu64 ": %s", reader->name, reader->line.number, message);
}

static void note_unknown(struct decoder *decoder, const char *what, const char *name)
{
	struct reader *reader = container_of(decoder, struct reader, decoder);
	struct unknown *entry = reader->unknown;

	if (reader->unknown_count == UNKNOWN_LIMIT ||
	    (!reader->is_recording && !strcmp(what, "record type")))
		return;
	for (; entry < reader->unknown + reader->unknown_count; entry++)
		if (entry->what == what && !strncmp(entry->name, name, UNKNOWN_NAME_SIZE))
			return;
	reader->unknown_count++;
	entry->what = what;
	snprintf(entry->name, sizeof(entry->name), "%s", name);
	reader_warn(reader, FORMAT("skipped the unknown %s \"%s\", here and wherever it recurs",
				   what, entry->name));
}

struct reader *reader_new(int fd, const char *name)
{
	struct reader *reader = xalloc(sizeof(*reader));

	reader->name = name;
	reader->lines = lines_new(fd);
	/* Not strict, as json-c 0.18 then takes every byte past ASCII for a control character. */
	reader->tokener = must(json_tokener_new_ex(NESTING_LIMIT));
	reader->decoder.unknown = note_unknown;
	return reader;
}

void reader_free(struct reader *reader)
{
	if (reader->warnings > WARNING_LIMIT)
		log_warning("%s: %" PRIu64 " more warnings are not shown", reader->name,
			    reader->warnings - WARNING_LIMIT);
	json_tokener_free(reader->tokener);
	lines_free(reader->lines);
	free(reader);
}

bool file_holds_recording(const char *path)
{
	struct stat status;
	int fd = !stat(path, &status) && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
								 : -1;
	struct lines *lines = fd < 0 ? NULL : lines_new(fd);
	bool found = lines && capture_is_next(lines_file(lines));
	struct line line;

	for (int i = 0;
	     lines && !found && i <= PREAMBLE_LIMIT && lines_next(lines, &line) == LINE_READ; i++)
		found = memmem(line.text, line.length, "\"type\":", strlen("\"type\":"));
	if (lines)
		lines_free(lines);
	return found;
}

struct unzip *reader_file(const struct reader *reader)
{
	return lines_file(reader->lines);
}

uint64_t reader_position(const struct reader *reader)
{
	return unzip_position(reader_file(reader));
}

static void note_skipped(struct reader *reader, const char *problem)
{
	if (reader->is_recording) {
		reader_warn(reader, FORMAT("skipped: %s", problem));
	} else if (!reader->preamble_lines++) {
		reader->preamble_start = reader->line.number;
		snprintf(reader->preamble_problem, sizeof(reader->preamble_problem), "%s", problem);
	}
}

static void note_record(struct reader *reader)
{
	if (!reader->is_recording && reader->preamble_lines)
		log_warning("%s: line %" PRIu64
			    ": skipped all before the first record, on line %" PRIu64 ": %s",
			    reader->name, reader->preamble_start, reader->line.number,
			    reader->preamble_problem);
	reader->is_recording = true;
}

static enum reader_status refuse_file(const struct reader *reader)
{
	log_error("%s: line %" PRIu64 ": not a recording: %s. A recording is the output of "
		  "nagleprobe --json" OTHER_CAPTURES,
		  reader->name, reader->preamble_lines ? reader->preamble_start : 1,
		  reader->preamble_lines ? reader->preamble_problem : "it holds no records");
	return READER_FAILED;
}

static enum reader_status refuse_line(const struct reader *reader, const char *problem,
				      const char *remedy)
{
	log_error("%s: line %" PRIu64 ": %s%s", reader->name, reader->line.number, problem, remedy);
	return READER_FAILED;
}

static void advance(struct line *line, size_t count)
{
	line->text += count;
	line->length -= count;
}

static bool starts_with(const struct line *line, const char *prefix)
{
	return line->length >= strlen(prefix) && !memcmp(line->text, prefix, strlen(prefix));
}

/* A byte-order mark can start any line, once files have been joined. */
static void skip_blanks(struct line *line)
{
	while (line->length && line->text[0] != '{') {
		if (line->text[0] == ' ' || line->text[0] == '\t')
			advance(line, 1);
		else if (starts_with(line, BYTE_ORDER_MARK))
			advance(line, strlen(BYTE_ORDER_MARK));
		else
			return;
	}
}

static const char *describe_text(const struct line *line)
{
	static const struct {
		const char *prefix, *problem;
	} known[] = {
		{ "[{", "this is a JSON array; unpack it with jq -c '.[]'" },
		{ "Tracing ", "this is the text output, which can't be replayed" },
		{ "\x28\xb5\x2f\xfd", "this is compressed with zstd; pipe it through zstdcat" },
		{ "\xfd\x37zXZ", "this is compressed with xz; pipe it through xzcat" },
		{ "BZh", "this is compressed with bzip2; pipe it through bzcat" },
		{ "PK\x03\x04", "this is a zip archive; pipe it through funzip" },
	};

	if (line->length == 1 && line->text[0] == '[')
		return known[0].problem;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (starts_with(line, known[i].prefix))
			return known[i].problem;
	return NULL;
}

static bool is_binary(const struct line *line)
{
	return !line->text[line->length] || u8_check((const uint8_t *)line->text, line->length);
}

static const char *describe_json(const struct line *line, enum json_tokener_error error)
{
	if (error != json_tokener_continue)
		return "the JSON is not valid";
	if (line->length == 1)
		return "the JSON is spread over several lines; join them with jq -c";
	return "the record is cut off";
}

/*
 * A record can follow other text on its line: the stump that a crash left, a log's prefix, or the
 * output of a traced command. No byte is parsed again more often than the nesting limit.
 */
static void skip_damage(struct reader *reader, const char *problem, bool is_text)
{
	struct line *line = &reader->line;
	const char *next =
		memmem(line->text + 1, line->length - 1, RECORD_OPENING, strlen(RECORD_OPENING));

	if (is_text && next && !reader->is_recording)
		reader->has_prefixes = true;
	if (!is_text || !next)
		note_skipped(reader, problem);
	else if (!reader->has_prefixes)
		note_skipped(reader, "the text before the record is not a JSON object");
	advance(line, next ? (size_t)(next - line->text) : line->length);
}

/* Here READER_END means that the next piece of the line held no record. */
static enum reader_status read_piece(struct reader *reader)
{
	struct line *line = &reader->line;
	enum json_tokener_error error;
	enum decode_status status;
	json_object *object;
	const char *problem;

	if (line->text[0] != '{') {
		problem = describe_text(line);
		if (problem && !reader->is_recording) {
			note_skipped(reader, problem);
			advance(line, line->length);
		} else {
			skip_damage(reader,
				    problem
					    ?: !reader->is_recording && is_binary(line)
					       ? "it is neither JSON, pcap nor pcapng"
					       : "the text is not a JSON object",
				    !problem);
		}
		return READER_END;
	}
	json_tokener_reset(reader->tokener);
	object = json_tokener_parse_ex(reader->tokener, line->text, (int)line->length);
	error = json_tokener_get_error(reader->tokener);
	if (error == json_tokener_error_depth)
		return refuse_line(reader, "the JSON is nested deeper than the limit of 32 levels",
				   "; no record is, so remove the line");
	if (!object) {
		skip_damage(reader, describe_json(line, error), false);
		return READER_END;
	}
	advance(line, json_tokener_get_parse_end(reader->tokener));
	status = decode_record(&reader->decoder, object);
	json_object_put(object);
	switch (status) {
	case DECODE_RECORD:
		note_record(reader);
		return READER_RECORD;
	case DECODE_NEWER_SCHEMA:
		return refuse_line(reader, reader->decoder.problem, "; upgrade nagleprobe");
	case DECODE_UNKNOWN_TYPE:
		if (!reader->is_recording)
			note_skipped(reader, reader->decoder.problem);
		break;
	case DECODE_INVALID:
		note_skipped(reader, reader->decoder.problem);
		break;
	case DECODE_FINDING:
		break;
	}
	return READER_END;
}

static enum reader_status finish(struct reader *reader, enum line_status status)
{
	if (status == LINE_TOO_LONG && !reader->is_recording && reader->preamble_lines)
		return refuse_file(reader);
	if (status == LINE_TOO_LONG)
		return refuse_line(reader, "the line is longer than the limit of 1 MiB",
				   "; a recording has one record to a line");
	if (status == LINE_UNREADABLE)
		return refuse_line(reader, "can't be read: ", lines_problem(reader->lines));
	if (!reader->is_recording)
		return refuse_file(reader);
	if (status == LINE_END_EARLY)
		reader_warn(reader, "the gzip data is cut off; all before this point was read");
	return READER_END;
}

enum reader_status reader_next(struct reader *reader, struct parcel *parcel)
{
	enum reader_status status = READER_END;

	reader->decoder.parcel = parcel;
	while (status == READER_END) {
		if (reader->preamble_lines > PREAMBLE_LIMIT)
			return refuse_file(reader);
		skip_blanks(&reader->line);
		if (reader->line.length) {
			status = read_piece(reader);
		} else {
			enum line_status line_status = lines_next(reader->lines, &reader->line);

			if (line_status != LINE_READ)
				return finish(reader, line_status);
		}
	}
	return status;
}
