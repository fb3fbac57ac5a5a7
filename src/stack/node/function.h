/* A JavaScript function, which V8 calls a SharedFunctionInfo, and its bytecode. */
#pragma once

#include "stack/node/heap.h"

/* A place in the source, as V8 packs it with the number of an inlined call. 0 is none. */
typedef uint64_t v8_position;

/* The last entry of a table of positions that is at or before an offset. */
v8_position positions_find(const struct heap *heap, uint64_t table, int64_t offset);

/* 0 if it has none. */
uint64_t function_bytecode(const struct heap *heap, uint64_t info);

/* The function that has this bytecode, or 0. The closure may since have moved. */
uint64_t function_find(const struct heap *heap, uint64_t bytecode, uint64_t closure);

v8_position bytecode_position(const struct heap *heap, uint64_t bytecode, int64_t offset);

/* False if it is no function of a script. */
bool function_place(const struct heap *heap, uint64_t info, v8_position position,
		    struct script_place *place);
