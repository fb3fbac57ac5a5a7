#include "stack/java/vm.h"

#define OLDEST 11
#define NEWEST 25
#define MOST_ENTRIES 4096
#define MOST_LINE_BYTES (1 << 18)
#define SOCKET_BUFFER_BYTES 65536 /* on the stack of java.net.Socket's write, before 13 */
#define HAS_LINES 1

enum { SYMBOL_FIELDS, SYMBOL_TYPES };
enum {
	FIELD_NAME = 8,
	FIELD_IS_STATIC = 24,
	FIELD_OFFSET = 32,
	FIELD_ADDRESS = 40,
	FIELD_BYTES = 48
};
enum { TYPE_SIZE = 32, TYPE_BYTES = 40 };

#define VM_ENTRY(id, field, ...) { field, { __VA_ARGS__ } },
static const struct member {
	const char *field, *types[2];
} members[VM_MEMBERS] = { VM_NEEDED(VM_ENTRY) VM_OF_SOME(VM_ENTRY) };

static bool name_read(const struct memory *memory, uint64_t pointer, char out[SCRIPT_NAME_SIZE])
{
	uint64_t text = memory_word(memory, pointer);
	struct reel reel = { memory, text, text + SCRIPT_NAME_SIZE - 1, false };

	for (size_t i = 0; (out[i] = (char)reel_byte(&reel)); i++)
		;
	return *out;
}

static void member_note(struct vm *vm, const char *type, const char *field, uint64_t value)
{
	for (size_t i = 0; i < VM_MEMBERS; i++) {
		const struct member *member = &members[i];

		if (!strcmp(member->field ?: "", field) &&
		    (!strcmp(member->types[0], type) || !strcmp(member->types[1] ?: "", type))) {
			vm->at[i] = value;
			vm->has[i] = true;
		}
	}
}

static void tables_read(const struct script *script, const struct memory *memory)
{
	uint64_t entry = memory_word(memory, script->symbols[SYMBOL_FIELDS]);
	char type[SCRIPT_NAME_SIZE], field[SCRIPT_NAME_SIZE];

	for (int i = 0; i < MOST_ENTRIES && name_read(memory, entry, type);
	     i++, entry += FIELD_BYTES) {
		if (!name_read(memory, entry + FIELD_NAME, field))
			continue;
		/* "_flags" became "_flags._flags". */
		field[text_starts(field, "_flags.") ? strlen("_flags") : strlen(field)] = '\0';
		member_note(script->state, type, field,
			    memory_word(memory, entry + (memory_int(memory, entry + FIELD_IS_STATIC)
								 ? FIELD_ADDRESS
								 : FIELD_OFFSET)));
	}
	entry = memory_word(memory, script->symbols[SYMBOL_TYPES]);
	for (int i = 0; i < MOST_ENTRIES && name_read(memory, entry, type);
	     i++, entry += TYPE_BYTES)
		member_note(script->state, type, "", memory_word(memory, entry + TYPE_SIZE));
}

enum script_status vm_identify(struct script *script, const struct memory *memory, const char *file,
			       char note[SCRIPT_NOTE_SIZE])
{
	bool is_whole = true;

	(void)file;
	tables_read(script, memory);
	script->version = memory_int(memory, VM(VERSION));
	if (!script->version ||
	    (VM_HAS(HEAPS) &&
	     memory_int(memory, memory_word(memory, VM(HEAPS)) + VM(ARRAY_LENGTH)) <= 0))
		return SCRIPT_STARTING;
	/* The offsets are filled in as the library starts, and are sure once it has code. */
	tables_read(script, memory);
	for (size_t i = 0; i < VM_BLOB_CODE_BEGIN; i++)
		is_whole &= ((const struct vm *)script->state)->has[i];
	script->runtime =
		(struct np_runtime){ .far_offset = script->version < 13 ? SOCKET_BUFFER_BYTES : 0 };
	if (is_whole && script->version >= OLDEST && script->version <= NEWEST)
		return SCRIPT_KNOWN;
	snprintf(note, SCRIPT_NOTE_SIZE,
		 "This Java is not HotSpot %d to %d, so only native frames are shown.", OLDEST,
		 NEWEST);
	return SCRIPT_UNKNOWN;
}

/* A byte below 192 ends it, and each weighs 64 times the one before. From 20, no byte is 0. */
uint32_t vm_number(const struct script *script, struct reel *reel)
{
	uint32_t sum = 0;

	for (int i = 0; i < 5; i++) {
		uint32_t byte = reel_byte(reel);

		sum += (byte - (script->version >= 20)) << (6 * i);
		if (byte < 192)
			break;
	}
	return sum;
}

uint64_t vm_bytecode(const struct script *script, const struct memory *memory, uint64_t method)
{
	return memory_word(memory, method + VM(METHOD_CONSTANT)) + VM(CONSTANT_SIZE);
}

static bool symbol_add(const struct script *script, const struct memory *memory, uint64_t symbol,
		       char *out, size_t size)
{
	size_t length = memory_number(memory, symbol + VM(SYMBOL_LENGTH), sizeof(uint16_t));
	char text[SCRIPT_PATH_SIZE] = "";

	if (!length || length >= sizeof(text) ||
	    !memory->read(memory, symbol + VM(SYMBOL_BODY), text, length) || strlen(text) != length)
		return false;
	text_append(out, size, "%s", text);
	return true;
}

/* `index` is the address of a number in the pool. */
static uint64_t pool_symbol(const struct script *script, const struct memory *memory, uint64_t pool,
			    uint64_t index)
{
	uint64_t number = memory_number(memory, index, sizeof(uint16_t));

	return number ? memory_word(memory, pool + VM(POOL_SIZE) + number * sizeof(uint64_t)) : 0;
}

/* The table follows the bytecode, as steps in both. It need not be in order. */
static unsigned int line_read(const struct script *script, const struct memory *memory,
			      uint64_t constant, uint64_t index)
{
	enum { LONG_STEP = 0xff };
	uint64_t size = memory_number(memory, constant + VM(CONSTANT_CODE_SIZE), sizeof(uint16_t));
	uint64_t table = constant + VM(CONSTANT_SIZE) + size;
	struct reel reel = { memory, table, table + MOST_LINE_BYTES, false };
	uint32_t at = 0, line = 0, best_at = 0, best = 0;

	if (index >= size || !(memory_number(memory, constant + VM(CONSTANT_FLAGS), 1) & HAS_LINES))
		return 0;
	for (uint8_t step; (step = reel_byte(&reel));) {
		at += step == LONG_STEP ? (uint32_t)zigzag(vm_number(script, &reel)) : step >> 3U;
		line += step == LONG_STEP ? (uint32_t)zigzag(vm_number(script, &reel)) : step & 7U;
		if (at == index)
			return line;
		if (at < index && at >= best_at) {
			best_at = at;
			best = line;
		}
	}
	return reel.failed ? 0 : best;
}

enum place_status vm_place(const struct script *script, const struct memory *memory,
			   uint64_t method, uint64_t index, struct script_place *place)
{
	uint64_t constant = memory_word(memory, method + VM(METHOD_CONSTANT));
	uint64_t pool = memory_word(memory, constant + VM(CONSTANT_POOL));
	uint64_t class = memory_word(memory, pool + VM(POOL_CLASS));
	uint64_t file =
		pool_symbol(script, memory, pool,
			    VM_HAS(POOL_FILE) ? pool + VM(POOL_FILE) : class + VM(CLASS_FILE));

	*place = (struct script_place){};
	if (!symbol_add(script, memory,
			pool_symbol(script, memory, pool, constant + VM(CONSTANT_NAME)),
			place->function, sizeof(place->function)) ||
	    !symbol_add(script, memory, memory_word(memory, class + VM(CLASS_NAME)), place->file,
			sizeof(place->file)))
		return PLACE_UNREADABLE;
	/* Classes that are made as the program runs, for lambdas and proxies, are nobody's code. */
	if (strstr(place->file, "$$") || strstr(place->file, "$Proxy") ||
	    strstr(place->file, "/LambdaForm$"))
		return PLACE_NO_CALL;
	place->line = line_read(script, memory, constant, index);
	if (!file) {
		text_append(place->file, sizeof(place->file), ".class");
		return PLACE_NAMED;
	}
	*basename(place->file) = '\0';
	return symbol_add(script, memory, file, place->file, sizeof(place->file))
		       ? PLACE_NAMED
		       : PLACE_UNREADABLE;
}
