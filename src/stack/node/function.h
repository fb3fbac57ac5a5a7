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

/* `place` has the function's name, which ends at `entry`, and the script's. This adds the rest. */
void source_place(const struct heap *heap, uint64_t script, uint64_t position, uint64_t entry,
		  struct script_place *place);

/* Maglev keeps no positions. But each of its calls can be undone, and the recipe has the frames. */
#define MOST_INLINED 32

struct maglev_frame {
	int64_t offset;	  /* in the bytecode */
	uint64_t literal; /* the function's index among the code's literals */
};

/* For a return address. Returns how many frames it has, outermost first; 0 if that is not known. */
size_t maglev_frames(const struct heap *heap, uint64_t code, uint64_t start, uint64_t pc,
		     struct maglev_frame frames[MOST_INLINED]);
