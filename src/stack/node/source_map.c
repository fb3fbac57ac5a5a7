#include "stack/node/source_map.h"

#include <malloc.h>

#include "stack/budget.h"
#include "stack/file.h"

#define PIECE_BYTES 65536
#define MOST_PARSED_BYTES (256 << 20) /* a short text can stand for very many objects */
#define MARK_BYTES 3		      /* Node drops a byte order mark */

enum field { COLUMN, SOURCE, SOURCE_LINE, SOURCE_COLUMN, NAME, FIELDS };

struct segment {
	int64_t fields[FIELDS];
	size_t count;
};

static int digit_of(char letter)
{
	return letter >= 'A' && letter <= 'Z'	? letter - 'A'
	       : letter >= 'a' && letter <= 'z' ? letter - 'a' + 26
	       : letter >= '0' && letter <= '9' ? letter - '0' + 52
	       : letter == '+'			? 62
	       : letter == '/'			? 63
						: -1;
}

static size_t base64_decode(char *text)
{
	size_t size = 0;
	uint32_t bits = 0;

	for (size_t i = 0; digit_of(text[i]) >= 0; i++) {
		bits = bits << 6 | digit_of(text[i]);
		if (i % 4)
			text[size++] = (char)(bits >> (6 - 2 * (i % 4)));
	}
	return size;
}

static size_t allocated_bytes(void)
{
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static json_object *text_parse(const char *text, size_t size)
{
	size_t most = allocated_bytes() + MOST_PARSED_BYTES, at = 0;
	json_tokener *tokener = must(json_tokener_new());
	json_object *json;

	at += size > MARK_BYTES && !memcmp(text, "\xef\xbb\xbf", MARK_BYTES) ? MARK_BYTES : 0;
	do
		json = json_tokener_parse_ex(tokener, text + at, (int)MIN(size - at, PIECE_BYTES));
	while (json_tokener_get_error(tokener) == json_tokener_continue &&
	       (at += PIECE_BYTES) < size && budget_allows(PIECE_BYTES) &&
	       allocated_bytes() < most);
	json_tokener_free(tokener);
	return json;
}

static off_t size_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? -1 : status.st_size;
}

/* A deploy replaces the script and its map, while the process goes on with the earlier script. */
static json_object *file_parse(int root, const char *path, const char *script, uint64_t bytes)
{
	AUTO_FD map = untrusted_open_in_root(root, path);
	AUTO_FD source = untrusted_open_in_root(root, script);
	off_t size = size_of(map), extra = size_of(source) - (off_t)bytes;
	json_object *json = NULL;

	if (size > 0 && size <= SOURCE_MAP_BYTES && (!extra || extra == MARK_BYTES)) {
		char *text = xalloc(size);

		json = read(map, text, size) == size ? text_parse(text, size) : NULL;
		free(text);
	}
	return json;
}

void source_map_load(struct source_map *map, char *url, int root, const char *script,
		     uint64_t bytes)
{
	char *data = text_starts(url, "data:") ? strstr(url, "base64,") : NULL, path[PATH_MAX];

	script += text_starts(script, "file://") ? strlen("file://") : 0;
	snprintf(map->folder, sizeof(map->folder), "%.*s", (int)(basename(script) - script),
		 script);
	snprintf(path, sizeof(path), "%s%.*s", map->folder, NAME_MAX, url);
	json_object_put(map->json);
	map->json = NULL;
	if (data) {
		data += strlen("base64,");
		map->json = text_parse(data, base64_decode(data));
	} else if (!strcmp(strrchr(path, '.') ?: "", ".map")) {
		map->json = file_parse(root, path, script, bytes);
	}
	if (json_object_is_type(map->json, json_type_object))
		json_object_object_del(map->json, "sourcesContent");
}

static const char *text_of(json_object *value)
{
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static const char *item_of(const struct source_map *map, const char *key, int64_t index)
{
	json_object *list = json_object_object_get(map->json, key);

	return json_object_is_type(list, json_type_array)
		       ? text_of(json_object_array_get_idx(list, index))
		       : "";
}

/* Each field is a step from its last value: five bits to a digit, least first, after the sign. */
static const char *segment_read(const char *at, struct segment *segment)
{
	uint64_t value = 0;
	int digit, shift = 0;

	for (segment->count = 0;
	     segment->count < FIELDS && shift < 35 && (digit = digit_of(*at)) >= 0; at++) {
		value |= (uint64_t)(digit & 31) << shift;
		shift += 5;
		if (digit & 32)
			continue;
		segment->fields[segment->count++] += (int64_t)(value >> 1) * (value & 1 ? -1 : 1);
		value = shift = 0;
	}
	return at;
}

/* The last that starts on that line, at or before that column. Its count is 0 if there is none. */
static struct segment segment_find(const struct source_map *map, struct spot spot)
{
	const char *at = text_of(json_object_object_get(map->json, "mappings"));
	struct segment next = {}, found = {};

	for (uint32_t line = 0; budget_allows(1); at++) {
		at = segment_read(at, &next);
		if (line == spot.line && next.fields[COLUMN] > spot.column)
			return found;
		if (line == spot.line && next.count)
			found = next;
		if (*at == ',')
			continue;
		if (*at != ';' || line++ == spot.line)
			return *at && *at != ';' ? (struct segment){} : found;
		next.fields[COLUMN] = 0;
	}
	return (struct segment){};
}

bool source_map_apply(const struct source_map *map, struct spot call, struct spot name,
		      struct script_place *place)
{
	struct segment found = segment_find(map, call);
	const char *source = item_of(map, "sources", found.fields[SOURCE]);

	if (found.count < NAME || !*source || found.fields[SOURCE_LINE] < 0)
		return false;
	*place->file = '\0';
	text_append(place->file, sizeof(place->file), "%s%s/%s", map->folder,
		    text_of(json_object_object_get(map->json, "sourceRoot")), source);
	place->line = found.fields[SOURCE_LINE] + 1;
	found = segment_find(map, name);
	if (found.count > NAME && found.fields[COLUMN] == name.column &&
	    *item_of(map, "names", found.fields[NAME]))
		snprintf(place->function, sizeof(place->function), "%s",
			 item_of(map, "names", found.fields[NAME]));
	return true;
}
