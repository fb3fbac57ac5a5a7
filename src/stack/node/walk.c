/* JavaScript's frames, in each of V8's tiers. It reads functions and source, never a variable. */

#include "stack/node/function.h"

#define CODE_PAGE_BYTES (256 << 10)
#define SCAN_BYTES 4096
#define STRING_BUFFER_BYTES 16384 /* on the stack of a write of a string */
#define INLINED_CALL_BYTES 16

/* In words below the frame pointer. A frame of no function has a small number as its kind. */
enum { SLOT_KIND = 1, SLOT_CLOSURE, SLOT_BYTECODE = 4, SLOT_OFFSET, ENTRY_FRAME = 2 };
enum { STREAM_CODE = 8, CODE_STREAM = 32, CODE_START = 40, WRAPPED_INFO = 8, KIND_MASK = 15 };

/* Without pointer compression, as Node is built. */
/* clang-format off */
static const struct v8_layout layouts[] = {
	{ 1002, 24, 16, 32, 32, 32, 54, 16, 48, 2, 6, false }, /* Node 18 */
	{ 1103, 24, 16, 32, 32, 32, 54, 16, 48, 2, 6, false }, /* 20 */
	{ 1204, 32, 16, 32, 32, 24, 64,  8, 48, 2, 6, false }, /* 22 */
	{ 1306, 32, 24, 40, 48, 24, 64,  8, 52, 3, 7, true },  /* 24 */
	{ 1406, 32, 24, 40, 48, 24, 64,  8, 52, 3, 7, true },  /* 26 */
};
/* clang-format on */

/* Generated code, and the address of its first instruction. */
struct code {
	uint64_t object, start;
};

static enum script_status node_identify(struct script *script, const struct memory *memory,
					const char *file UNUSED, char note[SCRIPT_NOTE_SIZE])
{
	struct v8 *v8 = script->state;

	for (size_t i = 0; i < V8_VALUES; i++)
		v8->values[i] = script->symbols[i]
					? (uint32_t)memory_int(memory, script->symbols[i])
					: UINT32_MAX;
	if (!v8->values[V8_MAJOR])
		return SCRIPT_STARTING;
	script->version = v8->values[V8_MAJOR] * 100 + v8->values[V8_MINOR];
	script->runtime = (struct np_runtime){ .far_offset = STRING_BUFFER_BYTES };
	for (v8->layout = layouts; v8->layout < layouts + ARRAY_SIZE(layouts); v8->layout++)
		if (v8->layout->version == script->version)
			return SCRIPT_KNOWN;
	snprintf(note, SCRIPT_NOTE_SIZE,
		 "This Node is not one of 18, 20, 22, 24 and 26, so only native frames are shown.");
	return SCRIPT_UNKNOWN;
}

/* In Node 18 the instructions are inside the code's own object, and later in one beside it. */
static struct code code_at(const struct heap *heap, uint64_t object)
{
	uint64_t code = heap_field(heap, object, STREAM_CODE);

	if (heap->script->symbols[V8_CODE_HEADER] && heap_is(heap, object, V8_CODE))
		return (struct code){ object,
				      heap_address(object) + heap->v8->values[V8_CODE_HEADER] };
	if (heap_is(heap, object, V8_INSTRUCTIONS) && heap_field(heap, code, CODE_STREAM) == object)
		return (struct code){ code, heap_field(heap, code, CODE_START) };
	return (struct code){};
}

/* Nothing leads from a frame to its code, but the header is the nearest before the instructions. */
static struct code code_find(const struct heap *heap, uint64_t pc)
{
	uint64_t words[SCAN_BYTES / sizeof(uint64_t)],
		*builtin = &heap->v8->builtins[remembered(pc)];

	for (uint64_t block = pc - pc % SCAN_BYTES; *builtin != pc; block -= SCAN_BYTES) {
		if (!heap->memory->read(heap->memory, block, words, sizeof(words)))
			break;
		for (size_t i = MIN(ARRAY_SIZE(words), (pc - block) / sizeof(*words)); i--;) {
			bool may_be_map =
				(words[i] & 7) == 1 && words[i] >> 16 && !(words[i] >> 48);
			struct code code = may_be_map
						   ? code_at(heap, block + i * sizeof(*words) + 1)
						   : (struct code){};

			if (code.object)
				return code;
		}
		if (!(block % CODE_PAGE_BYTES))
			break;
	}
	*builtin = pc;
	return (struct code){};
}

static enum progress function_add(const struct heap *heap, struct walk *walk, uint64_t info,
				  v8_position position)
{
	struct script_place place;

	if (!function_place(heap, info, position, &place))
		return LOST;
	if (position && *place.file && !place.line && !walk->note)
		walk->note = "The script was generated, and no source map gives this line.";
	return walk->add(walk, &place) ? GO_ON : DONE;
}

/* The table has the length of the instructions for the function's entry, and for each bytecode. */
static int64_t baseline_offset(const struct heap *heap, uint64_t table, uint64_t bytecode,
			       uint64_t pc_offset)
{
	enum { PREFIXES = 4, SCALES = 3 };
	uint64_t sizes = heap->script->symbols[V8_BYTECODE_SIZES],
		 kinds = heap->script->symbol_sizes[V8_BYTECODE_SIZES] / SCALES;
	uint64_t start = heap_address(bytecode) + heap->layout->bytecode_start;
	struct reel reel = heap_bytes(heap, table);
	int64_t offset = -1, next = 0;

	for (uint64_t end = reel_varint(&reel); end < pc_offset && !reel.failed;
	     end += reel_varint(&reel)) {
		uint64_t kind = memory_number(heap->memory, start + next, 1), scale = 0;

		offset = next;
		if (kind < PREFIXES) {
			scale = 1 + kind % 2;
			kind = memory_number(heap->memory, start + ++next, 1);
		}
		reel.failed |= kind >= kinds;
		next += (int64_t)memory_number(heap->memory, sizes + scale * kinds + kind, 1);
	}
	return reel.failed ? INT64_MIN : offset;
}

static enum progress maglev_add(const struct heap *heap, struct walk *walk, struct code code,
				uint64_t pc)
{
	uint64_t literals =
		heap_element(heap, heap_field(heap, code.object, heap->layout->code_data),
			     heap->layout->data_literals);
	struct maglev_frame frames[MOST_INLINED];
	size_t count = heap->layout->reads_maglev
			       ? maglev_frames(heap, code.object, code.start, pc, frames)
			       : 0;
	enum progress progress = count ? GO_ON : LOST;

	if (!heap->layout->reads_maglev)
		walk->note = "The code was compiled by Maglev, whose lines are read only from Node "
			     "24 on.";
	while (count-- && progress == GO_ON) {
		uint64_t info = heap_element(heap, literals, frames[count].literal);

		progress = function_add(heap, walk, info,
					bytecode_position(heap, function_bytecode(heap, info),
							  frames[count].offset));
	}
	return progress;
}

/* A position has the number of an inlined call, which has a function and its caller's position. */
static enum progress turbofan_add(const struct heap *heap, struct walk *walk, uint64_t data,
				  v8_position position)
{
	uint64_t literals = heap_element(heap, data, heap->layout->data_literals),
		 outer = heap_element(heap, data, heap->layout->data_info);
	struct reel calls = heap_bytes(heap, heap_element(heap, data, heap->layout->data_info + 1));
	enum progress progress = position ? GO_ON : LOST;

	if (!heap_is(heap, outer, V8_FUNCTION_INFO))
		outer = heap_field(heap, outer, WRAPPED_INFO);
	for (int i = 0; i < MOST_INLINED && progress == GO_ON; i++) {
		uint64_t number = position >> 31 & 0xffff,
			 call = calls.at + (number - 1) * INLINED_CALL_BYTES;
		int32_t literal = memory_int(heap->memory, call + sizeof(position));

		if (!number)
			return function_add(heap, walk, outer, position);
		if (call >= calls.end)
			break;
		progress = function_add(heap, walk,
					literal < 0 ? outer : heap_element(heap, literals, literal),
					position);
		position = memory_word(heap->memory, call);
	}
	return progress ?: LOST;
}

static enum progress compiled_add(const struct heap *heap, struct walk *walk, struct code code,
				  uint64_t pc, const uint64_t *slots)
{
	uint64_t data = heap_field(heap, code.object, heap->layout->code_data);
	uint64_t table = heap_field(heap, code.object, heap->layout->code_data + sizeof(uint64_t));
	uint32_t kind =
		memory_int(heap->memory, heap_address(code.object) + heap->layout->code_flags) &
		KIND_MASK;
	uint32_t baseline = heap->v8->values[V8_BASELINE];
	uint64_t bytecode = slots[SLOT_BYTECODE];

	if (kind < baseline)
		return GO_ON;
	if (kind == baseline + 1)
		return maglev_add(heap, walk, code, pc);
	if (kind > baseline)
		return turbofan_add(heap, walk, data,
				    positions_find(heap, table, (int64_t)(pc - code.start - 1)));
	if (!heap->script->symbols[V8_BYTECODE_SIZES])
		walk->note = "This Node is stripped, so its baseline code has no lines.";
	if (data != bytecode && heap_is(heap, data, V8_BYTECODE))
		return LOST;
	return function_add(
		heap, walk, function_find(heap, bytecode, slots[SLOT_CLOSURE]),
		bytecode_position(heap, bytecode,
				  baseline_offset(heap, table, bytecode, pc - code.start)));
}

static enum progress frame_add(const struct heap *heap, struct walk *walk,
			       const struct cursor *cursor)
{
	uint64_t slots[SLOT_OFFSET + 1], pc = cursor->regs[DWARF_PC];
	struct code code;

	for (size_t i = 1; i < ARRAY_SIZE(slots); i++)
		if (!cursor_read(cursor, cursor->regs[DWARF_FP] - i * sizeof(*slots), &slots[i]))
			return DONE;
	if (!(slots[SLOT_KIND] & 1))
		return slots[SLOT_KIND] == ENTRY_FRAME ? DONE : GO_ON;
	code = code_find(heap, pc);
	if (code.object)
		return compiled_add(heap, walk, code, pc, slots);
	if (heap_is(heap, slots[SLOT_BYTECODE], V8_BYTECODE) && !(uint32_t)slots[SLOT_OFFSET])
		return function_add(heap, walk,
				    function_find(heap, slots[SLOT_BYTECODE], slots[SLOT_CLOSURE]),
				    bytecode_position(heap, slots[SLOT_BYTECODE],
						      (int64_t)(slots[SLOT_OFFSET] >> 32) + 1 -
							      heap->layout->bytecode_start));
	/* One of V8's own, such as forEach. A script's function here is one whose code is gone. */
	return function_bytecode(heap,
				 heap_field(heap, slots[SLOT_CLOSURE], heap->layout->function_info))
		       ? LOST
		       : GO_ON;
}

static bool node_walk(const struct script *script, struct walk *walk, struct cursor *cursor)
{
	struct v8 *v8 = script->state;
	const struct heap heap = {
		script, v8, v8->layout, walk->memory, cursor->regs[DWARF_V8_ROOTS], walk->root
	};
	enum progress progress = GO_ON;

	for (int i = 0; i < WALK_STEPS && progress == GO_ON; i++) {
		progress = frame_add(&heap, walk, cursor);
		if (progress == GO_ON && !cursor_step_by_record(cursor, cursor->regs[DWARF_FP]))
			progress = DONE;
	}
	return progress != LOST;
}

const struct language node_language = {
	.runtime = RUNTIME_NODE,
	.files = { "node" },
	.symbols = { "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
		     "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE", "v8dbg_type_Code__CODE_TYPE",
		     "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE",
		     "v8dbg_type_Script__SCRIPT_TYPE", "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
		     "v8dbg_type_WeakArrayList__WEAK_ARRAY_LIST_TYPE", "v8dbg_CodeKindBaseline",
		     "v8dbg_class_Code__instruction_start__uintptr_t",
		     "_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E",
		     "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE" },
	.state_size = sizeof(struct v8),
	.identify = node_identify,
	.walk = node_walk,
};
