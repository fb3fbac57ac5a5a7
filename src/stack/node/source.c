#include "stack/node/function.h"

#include "stack/budget.h"
#include "stack/node/source_map.h"

#define MOST_SOURCE (64 << 20)
#define MOST_URL_BYTES (SOURCE_MAP_BYTES / 3 * 4)
#define LONGEST_USUAL_LINE 120 /* on average, in a script that a person wrote */
#define MAP_COMMENT "//# sourceMappingURL="

enum { SCRIPT_SOURCE = 8, SCRIPT_FIRST_LINE = 24, SCRIPT_ID = 64 };

/* One pass over a script's text. */
struct reading {
	struct spelling spelling;
	uint64_t units, bytes;
	uint16_t last;
	struct spot at;
	uint64_t positions[2]; /* the later first, at which it stops unless it has `url` */
	struct spot spots[2];
	char *url; /* of the last line that begins with MAP_COMMENT */
	size_t matched, url_size;
};

/* The last script that was read whole, since the frames of a bundle all need the same map. */
static struct {
	const struct v8 *v8;
	uint64_t script, id;
	bool is_minified, is_rewritten; /* the latter in memory, so that it is unlike its file */
	struct source_map map;
} known;

static void url_take(struct reading *reading, uint16_t unit)
{
	size_t start = strlen(MAP_COMMENT), column = reading->at.column;

	if (column == reading->matched && column < start && unit == MAP_COMMENT[column]) {
		reading->url_size = ++reading->matched == start ? 0 : reading->url_size;
	} else if (reading->matched == start && unit > ' ' && reading->url_size < MOST_URL_BYTES) {
		reading->url[reading->url_size++] = (char)unit;
	}
}

/* JavaScript ends a line with any of four characters, and counts CR LF once. */
static bool unit_take(struct spelling *spelling, uint16_t unit)
{
	struct reading *reading = container_of(spelling, struct reading, spelling);

	for (size_t i = 0; i < ARRAY_SIZE(reading->spots); i++)
		if (reading->units == reading->positions[i])
			reading->spots[i] = reading->at;
	if (reading->url)
		url_take(reading, unit);
	reading->bytes += unit < 0x80 ? 1 : unit < 0x800 || (unit >> 11) == 0x1b ? 2 : 3;
	reading->at.column++;
	if (unit == '\r' || unit == '\n' || (unit | 1) == 0x2029) {
		reading->at.line += unit != '\n' || reading->last != '\r';
		reading->at.column = reading->matched = 0;
	}
	reading->last = unit;
	return reading->units++ < reading->positions[0] || reading->url;
}

static bool script_read(const struct heap *heap, uint64_t script, struct reading *reading,
			const char *path)
{
	uint64_t id = heap_field(heap, script, SCRIPT_ID);
	bool is_new = known.v8 != heap->v8 || known.script != script || known.id != id, is_read;

	reading->spelling = (struct spelling){ heap, .take = unit_take };
	reading->url = is_new ? xalloc(MOST_URL_BYTES + 1) : NULL;
	if (is_new)
		budget_begin_file();
	is_read = heap_spell(&reading->spelling, heap_field(heap, script, SCRIPT_SOURCE),
			     MOST_SOURCE) &&
		  reading->units > reading->positions[0];
	if (is_new && is_read) {
		known.v8 = heap->v8;
		known.script = script;
		known.id = id;
		reading->url[reading->url_size] = '\0';
		known.is_minified = reading->units - reading->url_size >
				    (reading->at.line + UINT64_C(1)) * LONGEST_USUAL_LINE;
		known.is_rewritten = text_starts(reading->url, "data:") ||
				     (known.is_minified && strstr(basename(path), ".ts"));
		source_map_load(&known.map, reading->url, heap->root, path, reading->bytes);
	}
	if (is_new)
		budget_end_file();
	free(reading->url);
	return is_read;
}

static bool place_find(const struct heap *heap, uint64_t script, uint64_t position, uint64_t entry,
		       struct script_place *place)
{
	struct reading reading = { .positions = { position, entry - strlen(place->function) },
				   .spots[1].line = UINT32_MAX };
	int64_t line;

	if (!script_read(heap, script, &reading, place->file))
		return false;
	if (source_map_apply(&known.map, reading.spots[0], reading.spots[1], place))
		return true;
	line = (int64_t)reading.spots[0].line + 1 + heap_integer(heap, script, SCRIPT_FIRST_LINE);
	place->line = line > 0 && !known.is_rewritten ? line : 0;
	/* A frame's text ends in one number, so the line joins the file and the column is that. */
	if (place->line &&
	    (known.is_minified || reading.spots[0].column > 4 * LONGEST_USUAL_LINE)) {
		text_append(place->file, sizeof(place->file), ":%u", place->line);
		place->line = reading.spots[0].column + 1;
	}
	return true;
}

void source_place(const struct heap *heap, uint64_t script, uint64_t position, uint64_t entry,
		  struct script_place *place)
{
	__auto_type kept = &heap->v8->places[remembered(script ^ position << 20)];
	uint64_t id = heap_field(heap, script, SCRIPT_ID);

	if (kept->script == script && kept->id == id && kept->position == position) {
		*place = kept->place;
		return;
	}
	if (place_find(heap, script, position, entry, place) && budget_allows(1))
		*kept = (__typeof__(*kept)){ script, id, position, *place };
}
