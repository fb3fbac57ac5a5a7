#include "stack/node/function.h"

#define ROOTS_SEARCHED 2048
#define MOST_SEARCHED 200000
#define SEARCH_PAUSE_NS 1000000000
#define OFFSET_MASK 0x3fffffff /* in a position, where it counts from 1 */
#define LOCALS_LISTED 75       /* with as many, a scope has a table of their names instead */

enum {
	INFO_DATA = 8,
	INTERPRETER_BYTECODE = 8,
	SCOPE_LOCALS = 24,
	SCRIPT_NAME = 16,
	SCRIPT_FUNCTIONS = 88
};
enum { ARRAY_LENGTH = 8, LIST_LENGTH = 16, LIST_DATA = 24 };

/* Each entry is two steps. That of the offset also says whether a statement begins. */
v8_position positions_find(const struct heap *heap, uint64_t table, int64_t offset)
{
	struct reel reel = heap_bytes(heap, table);
	v8_position position = 0;

	for (uint64_t at = -1; reel.at < reel.end && !reel.failed;) {
		at += (uint32_t)reel_varint(&reel) >> (heap->layout->version >= 1400 ? 2 : 1);
		if ((int64_t)at > offset)
			break;
		position += zigzag(reel_varint(&reel));
	}
	return reel.failed ? 0 : position;
}

v8_position bytecode_position(const struct heap *heap, uint64_t bytecode, int64_t offset)
{
	if (offset < -1 || offset >= heap_integer(heap, bytecode, ARRAY_LENGTH))
		return 0;
	return positions_find(heap, heap_field(heap, bytecode, heap->layout->bytecode_lines),
			      offset);
}

/* Baseline code, and the interpreter's own data, each stand in its place and point to it. */
uint64_t function_bytecode(const struct heap *heap, uint64_t info)
{
	uint64_t data =
		heap_is(heap, info, V8_FUNCTION_INFO) ? heap_field(heap, info, INFO_DATA) : 0;

	if (heap_is(heap, data, V8_CODE))
		data = heap_field(heap, data, heap->layout->code_data);
	if (!heap_is(heap, data, V8_BYTECODE))
		data = heap_field(heap, data, INTERPRETER_BYTECODE);
	return heap_is(heap, data, V8_BYTECODE) ? data : 0;
}

/* The only list among the roots that begins with a script. */
static uint64_t scripts_find(const struct heap *heap)
{
	for (uint64_t i = 0; i < ROOTS_SEARCHED; i++) {
		uint64_t root = memory_word(heap->memory, heap->roots + i * sizeof(uint64_t));

		if ((root & 7) == 1 && heap_is(heap, root, V8_WEAK_LIST) &&
		    heap_is(heap, heap_field(heap, root, LIST_DATA), V8_SCRIPT))
			return root;
	}
	return 0;
}

/* Bytecode does not point to its function. The newest scripts come first, being the user's. */
static uint64_t function_search(const struct heap *heap, uint64_t bytecode)
{
	uint64_t scripts = scripts_find(heap);
	int left = MOST_SEARCHED;

	for (uint32_t i = heap_integer(heap, scripts, LIST_LENGTH); i-- && left-- > 0;) {
		uint64_t script = heap_field(heap, scripts, LIST_DATA + i * sizeof(uint64_t));
		uint64_t functions = heap_field(heap, script, SCRIPT_FUNCTIONS);

		for (uint32_t j = heap_integer(heap, functions, ARRAY_LENGTH); j-- && left-- > 0;) {
			uint64_t info = heap_element(heap, functions, j),
				 data = heap_field(heap, info, INFO_DATA);

			if ((data == bytecode ||
			     heap_field(heap, data, heap->layout->code_data) == bytecode) &&
			    function_bytecode(heap, info) == bytecode)
				return info;
		}
	}
	return 0;
}

uint64_t function_find(const struct heap *heap, uint64_t bytecode, uint64_t closure)
{
	__auto_type known = &heap->v8->functions[remembered(bytecode)];
	uint64_t info = heap_field(heap, closure, heap->layout->function_info);

	if (function_bytecode(heap, info) != bytecode)
		info = known->bytecode == bytecode &&
				       function_bytecode(heap, known->info) == bytecode
			       ? known->info
			       : 0;
	if (!info && clock_ns(CLOCK_MONOTONIC) >= heap->v8->next_search_ns) {
		info = function_search(heap, bytecode);
		if (!info)
			heap->v8->next_search_ns = clock_ns(CLOCK_MONOTONIC) + SEARCH_PAUSE_NS;
	}
	if (info)
		*known = (__typeof__(*known)){ bytecode, info };
	return info;
}

/* In its scope, after the locals: its given name, a slot, and the name that V8 inferred. */
static void name_read(const struct heap *heap, uint64_t info, char name[SCRIPT_NAME_SIZE])
{
	uint64_t scope = heap_field(heap, info, heap->layout->info_scope);
	uint64_t locals = (uint32_t)heap_integer(heap, scope, SCOPE_LOCALS);
	uint64_t at = heap->layout->scope_names +
		      (locals + (locals < LOCALS_LISTED ? locals : 1)) * sizeof(uint64_t);

	if (!heap_is(heap, scope, V8_SCOPE))
		heap_text(heap, scope, name, SCRIPT_NAME_SIZE);
	else if (heap_text(heap, heap_field(heap, scope, at), name, SCRIPT_NAME_SIZE) && !*name)
		heap_text(heap, heap_field(heap, scope, at + 2 * sizeof(uint64_t)), name,
			  SCRIPT_NAME_SIZE);
	if (!*name)
		text_append(name, SCRIPT_NAME_SIZE, "<anonymous>");
}

bool function_place(const struct heap *heap, uint64_t info, v8_position position,
		    struct script_place *place)
{
	uint64_t script = heap_field(heap, info, heap->layout->info_script),
		 offset = position >> 1 & OFFSET_MASK;

	*place = (struct script_place){};
	if (!heap_is(heap, info, V8_FUNCTION_INFO) || !heap_is(heap, script, V8_SCRIPT))
		return false;
	name_read(heap, info, place->function);
	/* Code from eval() has no file. */
	heap_text(heap, heap_field(heap, script, SCRIPT_NAME), place->file, sizeof(place->file));
	if (offset && !(position & 1) && *place->file)
		source_place(heap, script, offset - 1,
			     (bytecode_position(heap, function_bytecode(heap, info), -1) >> 1 &
			      OFFSET_MASK) -
				     1,
			     place);
	return true;
}
