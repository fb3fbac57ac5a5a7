/* V8's objects. The collector moves them, so the type of each is checked as it is reached. */
#pragma once

#include "stack/script.h"

#define REMEMBERED 256

/* In the order of the language's symbols. Those up to V8_VALUES are read as numbers. */
enum v8_symbol {
	V8_FUNCTION_INFO, /* the types of objects */
	V8_BYTECODE,
	V8_CODE,
	V8_INSTRUCTIONS,
	V8_SCRIPT,
	V8_SCOPE,
	V8_WEAK_LIST,
	V8_BASELINE, /* a kind of code; Maglev's is the next */
	V8_CODE_HEADER,
	V8_MAJOR,
	V8_MINOR,
	V8_VALUES,
	V8_BYTECODE_SIZES = V8_VALUES,
};

/* What V8 does not describe, or describes wrongly. Offsets are in bytes, and the rest indexes. */
struct v8_layout {
	unsigned int version;
	uint8_t function_info;		 /* in a closure */
	uint8_t info_scope, info_script; /* in a SharedFunctionInfo */
	uint8_t scope_names;		 /* in a ScopeInfo */
	uint8_t bytecode_lines, bytecode_start;
	uint8_t code_data, code_flags; /* its table of positions follows the data */
	uint8_t data_literals,
		data_info; /* in the data; where calls were inlined follows the info */
	bool reads_maglev;
};

struct v8 {
	const struct v8_layout *layout;
	uint32_t values[V8_VALUES];
	uint64_t next_search_ns;
	/* What was dear to find. One entry can push another out. */
	struct {
		uint64_t bytecode, info;
	} functions[REMEMBERED];
	struct {
		uint64_t script, id, position;
		struct script_place place;
	} places[REMEMBERED];
	uint64_t builtins[REMEMBERED];
};

/* One walk. */
struct heap {
	const struct script *script;
	struct v8 *v8;
	const struct v8_layout *layout;
	const struct memory *memory;
	uint64_t roots;
	int root; /* the folder that the process has as that */
};

static inline size_t remembered(uint64_t key)
{
	return key * 0x9e3779b97f4a7c15 >> 56;
}

/* A pointer has the low bit set, and the next too if it is weak. */
static inline uint64_t heap_address(uint64_t object)
{
	return object & ~3ULL;
}

static inline uint64_t heap_field(const struct heap *heap, uint64_t object, uint64_t offset)
{
	return object & 1 ? memory_word(heap->memory, heap_address(object) + offset) : 0;
}

/* A small integer is in the upper half of its word. */
static inline int32_t heap_integer(const struct heap *heap, uint64_t object, uint64_t offset)
{
	return (int32_t)(heap_field(heap, object, offset) >> 32);
}

bool heap_is(const struct heap *heap, uint64_t object, enum v8_symbol type);

/* Of an array of objects; 0 if it has no such element. */
uint64_t heap_element(const struct heap *heap, uint64_t array, uint64_t index);

/* Of an array of bytes. */
struct reel heap_bytes(const struct heap *heap, uint64_t array);

/* Adds a string, as UTF-8. False if it is none. */
bool heap_text(const struct heap *heap, uint64_t string, char *out, size_t size);

/* Hands over the characters of a string in order. */
struct spelling {
	const struct heap *heap;
	bool (*take)(struct spelling *spelling, uint16_t unit);
	int pieces;
	bool is_done; /* `take` has had enough */
};

/* Up to `length` of them. False if it is no string. */
bool heap_spell(struct spelling *spelling, uint64_t string, uint64_t length);
