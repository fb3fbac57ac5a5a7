/* From a place in generated JavaScript to the file and line that it was made from, by ECMA-426. */
#pragma once

#include <json.h>

#include "stack/script.h"

#define SOURCE_MAP_BYTES (32 << 20)

/* Both count from 0. */
struct spot {
	uint32_t line, column;
};

struct source_map {
	json_object *json; /* NULL if there is none */
	char folder[SCRIPT_PATH_SIZE];
};

/* A data: URL, which this overwrites, or a file beside a script that is still `bytes` long. */
void source_map_load(struct source_map *map, char *url, int root, const char *script,
		     uint64_t bytes);

/* Replaces the file and line; and the function's name too, if the map has one for `name`. */
bool source_map_apply(const struct source_map *map, struct spot call, struct spot name,
		      struct script_place *place);
