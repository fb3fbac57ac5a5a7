#include "stack/node/function.h"

#define MOST_CALLS 65536
#define MOST_STEPS 16384

enum { CODE_SIZE = 56, TABLE_LENGTH = 4, TABLE_FORMAT = 8, TABLE_ENTRIES = 16 };
enum { DATA_RECIPES = 0, DATA_FIRST_ENTRY = 12, ENTRY_WORDS = 3, ENTRY_RECIPE = 1 };

/* A recipe's steps, by the number of operands that each has. The first two are frames. */
static const char operands[] = "643321343331003311101111111111111111101111121";
enum {
	FRAME_STEPS = 2,
	SCRIPT_FRAME_STEPS = 4,
	STEP_KINDS = sizeof(operands) - 1,
	STEP_REPEAT = STEP_KINDS - 1
};

struct step_read {
	uint8_t kind;
	uint64_t values[6];
};

/* A recipe can repeat steps of an earlier one, which is therefore read alongside. */
struct recipe {
	struct reel own, earlier;
	uint64_t repeats;
};

/* The table follows the instructions, and says in three bits each how wide its numbers are. */
static uint64_t entry_find(const struct memory *memory, uint64_t table, uint64_t offset)
{
	uint32_t format = memory_int(memory, table + TABLE_FORMAT),
		 count = memory_int(memory, table + TABLE_LENGTH);
	size_t registers = format >> 1 & 7, pc = format >> 4 & 7, index = format >> 7 & 7;
	uint64_t entry = table + TABLE_ENTRIES;

	for (uint32_t i = 0; (format & 1) && i < count && i < MOST_CALLS; i++) {
		/* Code that is no longer valid returns to a trampoline. */
		if (memory_number(memory, entry, pc) == offset ||
		    memory_number(memory, entry + pc + index, pc) == offset + 1)
			return memory_number(memory, entry + pc, index);
		entry += 2 * pc + index + 1 + registers;
	}
	return 0;
}

static struct step_read step_read(struct reel *reel)
{
	struct step_read step = { .kind = reel_byte(reel) };

	for (int i = 0; step.kind < STEP_KINDS && i < operands[step.kind] - '0'; i++)
		step.values[i] = reel_varint(reel);
	return step;
}

static struct step_read recipe_next(struct recipe *recipe)
{
	struct step_read earlier = step_read(&recipe->earlier), own;

	if (!recipe->repeats) {
		own = step_read(&recipe->own);
		if (own.kind < STEP_REPEAT)
			return own;
		recipe->repeats =
			own.kind == STEP_REPEAT ? own.values[0] : (uint64_t)own.kind - STEP_KINDS;
	}
	recipe->own.failed |= recipe->earlier.failed || !recipe->repeats--;
	return earlier;
}

/* The sign is in the lowest bit. */
static int64_t signed_of(uint64_t value)
{
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

size_t maglev_frames(const struct heap *heap, uint64_t code, uint64_t start, uint64_t pc,
		     struct maglev_frame frames[MOST_INLINED])
{
	uint64_t data = heap_field(heap, code, heap->layout->code_data);
	uint64_t entry = entry_find(
		heap->memory, start + memory_int(heap->memory, heap_address(code) + CODE_SIZE),
		pc - start);
	struct recipe recipe = { .own = heap_bytes(heap, heap_element(heap, data, DATA_RECIPES)) };
	struct step_read begin;
	size_t count = 0;
	int64_t left;

	if (!entry)
		return 0;
	recipe.own.at +=
		heap_element(heap, data,
			     DATA_FIRST_ENTRY + (entry - 1) * ENTRY_WORDS + ENTRY_RECIPE) >>
		32;
	recipe.earlier = recipe.own;
	/* Its operands: the way back to the earlier one, all frames, and JavaScript's. */
	begin = step_read(&recipe.own);
	recipe.earlier.at -= begin.values[0];
	step_read(&recipe.earlier);
	left = signed_of(begin.values[2]);
	for (int i = 0; i < MOST_STEPS && left > 0 && count < MOST_INLINED && !recipe.own.failed;
	     i++) {
		struct step_read step = recipe_next(&recipe);

		left -= step.kind < SCRIPT_FRAME_STEPS;
		if (step.kind < FRAME_STEPS)
			frames[count++] = (struct maglev_frame){ signed_of(step.values[0]),
								 signed_of(step.values[1]) };
	}
	return left || recipe.own.failed ? 0 : count;
}
