/*
 * Java's frames, interpreted, compiled and inlined. All that is read lies outside the Java heap,
 * so no collector moves it, and none of it is a variable.
 */

#include "stack/java/vm.h"

#define MOST_HEAPS 8
#define MOST_HOPS 4096
#define MOST_INLINED 64
#define MOST_SCOPE_BYTES 64
#define FREE_SEGMENT 0xff
#define NO_INDEX UINT64_MAX

/* In an interpreted frame, in words below the frame pointer. */
enum { SLOT_CALLERS_SP = 1, SLOT_METHOD = 3 };
#if defined(__aarch64__)
#define SLOT_BYTECODE 9
#else
#define SLOT_BYTECODE 8
#endif

/* A compiled method, and its tables. */
struct code {
	uint64_t begin;
	uint64_t positions, positions_end; /* from an instruction to its innermost scope */
	uint64_t scopes;		   /* each has its caller's scope, a method and an index */
	uint64_t methods;
};

/* A heap has a byte for each segment: 0 at a block's start, and else a step back towards it. */
static uint64_t blob_find(const struct script *script, const struct memory *memory, uint64_t pc)
{
	uint64_t heaps = memory_word(memory, VM(HEAPS)),
		 list = memory_word(memory, heaps + VM(ARRAY_DATA));

	for (int i = 0; i < MOST_HEAPS && i < memory_int(memory, heaps + VM(ARRAY_LENGTH)); i++) {
		uint64_t heap = memory_word(memory, list + i * sizeof(uint64_t));
		uint64_t low = memory_word(memory, heap + VM(HEAP_MEMORY) + VM(SPACE_LOW));
		uint64_t map = memory_word(memory, heap + VM(HEAP_SEGMENTS) + VM(SPACE_LOW));
		int shift = memory_int(memory, heap + VM(HEAP_SHIFT)) & 31;
		uint64_t segment = (pc - low) >> shift, step = 1;

		if (pc < low || pc >= memory_word(memory, heap + VM(HEAP_MEMORY) + VM(SPACE_HIGH)))
			continue;
		for (int hop = 0; hop < MOST_HOPS && step && step != FREE_SEGMENT;
		     hop++, segment -= step)
			step = memory_number(memory, map + segment, 1);
		return step ? 0 : low + (segment << shift) + VM(BLOCK_SIZE);
	}
	return 0;
}

static bool blob_is(const struct script *script, const struct memory *memory, uint64_t blob,
		    const char *name)
{
	char text[16];

	return memory->read(memory, memory_word(memory, blob + VM(BLOB_NAME)), text,
			    strlen(name) + 1) &&
	       !memcmp(text, name, strlen(name) + 1);
}

/* The tables left the blob in 23, and the list of methods in 25. */
static struct code code_read(const struct script *script, const struct memory *memory,
			     uint64_t blob)
{
#define OFFSET(member) memory_int(memory, blob + VM(member))
#define POINTER(member) memory_word(memory, blob + VM(member))
	uint64_t base = VM_HAS(CODE_IMMUTABLE) ? POINTER(CODE_IMMUTABLE) : blob;
	struct code code = {
		.begin = VM_HAS(BLOB_CODE_BEGIN) ? POINTER(BLOB_CODE_BEGIN)
						 : blob + OFFSET(BLOB_CODE_OFFSET),
		.positions = base + OFFSET(CODE_POSITIONS),
		.scopes = VM_HAS(CODE_SCOPES_BEGIN) ? POINTER(CODE_SCOPES_BEGIN)
						    : base + OFFSET(CODE_SCOPES_OFFSET),
	};

	code.positions_end =
		VM_HAS(CODE_IMMUTABLE) ? code.scopes : blob + OFFSET(CODE_DEPENDENCIES);
	if (VM_HAS(BLOB_MUTABLE))
		code.methods = POINTER(BLOB_MUTABLE) + OFFSET(BLOB_RELOCATIONS);
	else if (VM_HAS(CODE_IMMUTABLE))
		code.methods = blob + OFFSET(BLOB_DATA) + (uint16_t)OFFSET(CODE_METADATA);
	else
		code.methods = blob + OFFSET(CODE_METADATA);
	return code;
}

/* Each call has an entry for just its return address. So code that has been replaced finds none. */
static uint32_t scope_find(const struct script *script, const struct memory *memory,
			   const struct code *code, uint64_t pc)
{
	uint64_t low = 0, high = (code->positions_end - code->positions) / (VM(POSITION_SIZE) ?: 1);

	while (low < high) {
		uint64_t middle = low + (high - low) / 2,
			 entry = code->positions + middle * VM(POSITION_SIZE);
		int64_t offset = memory_int(memory, entry + VM(POSITION_PC));

		if (code->begin + offset == pc)
			return memory_int(memory, entry + VM(POSITION_SCOPE));
		if (code->begin + offset < pc)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

/* Past the start of a virtual thread are the frames of whichever thread carries it. */
static enum progress method_add(const struct script *script, struct walk *walk, uint64_t method,
				uint64_t index)
{
	struct script_place place;
	enum place_status status = vm_place(script, walk->memory, method, index, &place);

	if (status != PLACE_NAMED)
		return status == PLACE_NO_CALL ? GO_ON : LOST;
	return strcmp(place.function, "enterSpecial") != 0 && walk->add(walk, &place) ? GO_ON
										      : DONE;
}

static enum progress compiled_add(const struct script *script, struct walk *walk,
				  const struct cursor *cursor, uint64_t blob)
{
	const struct memory *memory = walk->memory;
	struct code code = code_read(script, memory, blob);
	uint32_t scope = scope_find(script, memory, &code, cursor->regs[DWARF_PC]);
	enum progress progress = GO_ON;
	uint64_t pc;

	/* A frame that is to be deoptimised returns to a handler, and keeps the true address. */
	if (!scope && cursor_read(cursor, cursor->regs[DWARF_SP] + OFFSET(CODE_SAVED_PC), &pc))
		scope = scope_find(script, memory, &code, pc);
	if (!scope)
		return LOST;
	for (int i = 0; i < MOST_INLINED && scope && progress == GO_ON; i++) {
		struct reel reel = { memory, code.scopes + scope,
				     code.scopes + scope + MOST_SCOPE_BYTES, false };
		uint64_t method;

		scope = vm_number(script, &reel);
		method = memory_word(memory, code.methods + (vm_number(script, &reel) - 1ULL) *
								    sizeof(uint64_t));
		progress = method_add(script, walk, method, vm_number(script, &reel) - 1ULL);
	}
	return scope && progress == GO_ON ? LOST : progress;
}

/* The interpreter makes room below its caller's frame, and keeps where that had ended. */
static enum progress interpreted_step(const struct script *script, struct walk *walk,
				      struct cursor *cursor)
{
	uint64_t fp = cursor->regs[DWARF_FP], method, bytecode, sp;
	enum progress progress;

	if (!cursor_read(cursor, fp - SLOT_METHOD * sizeof(fp), &method) ||
	    !cursor_read(cursor, fp - SLOT_BYTECODE * sizeof(fp), &bytecode) ||
	    !cursor_read(cursor, fp - SLOT_CALLERS_SP * sizeof(fp), &sp))
		return DONE;
	progress = method_add(script, walk, method,
			      bytecode - vm_bytecode(script, walk->memory, method));
	if (progress != GO_ON || !cursor_step_by_record(cursor, fp))
		return progress ?: DONE;
	cursor->regs[DWARF_SP] = sp;
	return GO_ON;
}

static enum progress java_step(const struct script *script, struct walk *walk,
			       struct cursor *cursor)
{
	const struct memory *memory = walk->memory;
	uint64_t blob = blob_find(script, memory, cursor->regs[DWARF_PC]);
	uint64_t frame_end = cursor->regs[DWARF_SP] + OFFSET(BLOB_FRAME_WORDS) * sizeof(uint64_t);
	enum progress progress = DONE;

	if (!blob)
		return LOST;
	if (blob_is(script, memory, blob, "Interpreter"))
		return interpreted_step(script, walk, cursor);
	if (blob_is(script, memory, blob, "nmethod"))
		progress = compiled_add(script, walk, cursor, blob);
	else if (blob_is(script, memory, blob, "native nmethod"))
		progress = method_add(script, walk, POINTER(CODE_METHOD), NO_INDEX);
	return progress
		       ?: cursor_step_by_record(cursor, frame_end - 2 * sizeof(uint64_t)) ? GO_ON
											  : DONE;
}

static bool java_walk(const struct script *script, struct walk *walk, struct cursor *cursor)
{
	enum progress progress = GO_ON;

	for (int i = 0; i < WALK_STEPS && progress == GO_ON; i++)
		progress = java_step(script, walk, cursor);
	return progress != LOST;
}

const struct language java_language = {
	.runtime = RUNTIME_JAVA,
	.files = { "java", "jvm" },
	.symbols = { "gHotSpotVMStructs", "gHotSpotVMTypes" },
	.state_size = sizeof(struct vm),
	.identify = vm_identify,
	.walk = java_walk,
};
