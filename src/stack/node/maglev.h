/* Maglev keeps no positions. But each of its calls can be undone, and the recipe has the frames. */
#pragma once

#include "stack/node/heap.h"

#define MOST_INLINED 32

struct maglev_frame {
	int64_t offset;	  /* in the bytecode */
	uint64_t literal; /* the function's index among the code's literals */
};

/* For a return address. Returns how many frames it has, outermost first; 0 if that is not known. */
size_t maglev_frames(const struct heap *heap, uint64_t code, uint64_t start, uint64_t pc,
		     struct maglev_frame frames[MOST_INLINED]);
