#include "stack/go/tables.h"

#include "stack/budget.h"
#include "stack/memory.h"
#include "stack/naming.h"

#define LONGEST_TEXT 4096
#define TREES_CHECKED 64

enum {
	HEADER_QUANTUM = 6,
	HEADER_COUNT = 8,
	HEADER_NAMES = 32,
	HEADER_UNITS = 40,
	HEADER_FILES = 48,
	HEADER_VALUES = 56,
	HEADER_INDEX = 64
};
enum {
	FUNCTION_NAME = 4,
	FUNCTION_SP = 16,
	FUNCTION_FILE = 20,
	FUNCTION_LINE = 24,
	FUNCTION_TABLES = 28,
	FUNCTION_UNIT = 32
};
enum { TABLE_INLINED = 2, DATA_INLINED = 3 };

struct bytes_memory {
	struct memory memory;
	struct go_bytes bytes;
};

/* One function. Its addresses are offsets into the tables. */
struct function {
	struct bytes_memory lines;
	uint64_t entry, at;
};

static bool bytes_read(const struct memory *memory, uint64_t address, void *out, size_t size)
{
	const struct go_bytes *bytes = &container_of(memory, struct bytes_memory, memory)->bytes;

	return budget_allows(1) && address < bytes->size && size <= bytes->size - address &&
	       memcpy(out, bytes->data + address, size);
}

uint8_t go_version(struct go_bytes lines)
{
	return lines.size > 4 && (lines.data[0] == GO_1_18 || lines.data[0] == GO_1_20) &&
			       !memcmp(lines.data + 1, "\xff\xff\xff", 3)
		       ? lines.data[0]
		       : 0;
}

static uint32_t number_at(const struct function *function, uint64_t at)
{
	return memory_int(&function->lines.memory, at);
}

static uint64_t table_of(const struct function *function, int header)
{
	return memory_word(&function->lines.memory, header);
}

/* The index has a start and an offset for each function, and then the end of the last. */
static bool function_find(const struct go_tables *go, uint64_t address, struct function *function)
{
	uint64_t index, low = 0, high;

	*function = (struct function){ .lines = { { bytes_read }, go->lines } };
	index = table_of(function, HEADER_INDEX);
	high = (uint32_t)table_of(function, HEADER_COUNT);
	address -= go->text;
	if (!go_version(go->lines) || address < number_at(function, index) ||
	    address >= number_at(function, index + 8 * high))
		return false;
	while (high - low > 1) {
		uint64_t middle = (low + high) / 2;

		*(number_at(function, index + 8 * middle) <= address ? &low : &high) = middle;
	}
	function->entry = go->text + number_at(function, index + 8 * low);
	function->at = index + number_at(function, index + 8 * low + 4);
	return true;
}

/* A table is pairs of a step in the value and a step in the address. -1 if it has none there. */
static int32_t value_at(const struct function *function, uint64_t field, uint64_t address)
{
	const struct memory *memory = &function->lines.memory;
	uint32_t offset = number_at(function, function->at + field), value = -1;
	struct reel reel = { memory, table_of(function, HEADER_VALUES) + offset, UINT64_MAX,
			     !offset };
	uint64_t quantum = memory_number(memory, HEADER_QUANTUM, 1);

	for (uint64_t end = function->entry, first = reel.at; !reel.failed;) {
		uint64_t step = reel_varint(&reel);

		if (!step && reel.at > first + 1)
			break;
		value += (uint32_t)zigzag(step);
		end += reel_varint(&reel) * quantum;
		if (address < end)
			return (int32_t)value;
	}
	return -1;
}

int64_t go_frame_size(const struct go_tables *go, uint64_t address)
{
	struct function function;

	return function_find(go, address, &function) ? value_at(&function, FUNCTION_SP, address)
						     : -1;
}

static const char *text_at(const struct function *function, int header, uint32_t offset)
{
	struct go_bytes bytes = function->lines.bytes;
	uint64_t at = table_of(function, header) + offset;

	return at < bytes.size && memchr(bytes.data + at, 0, MIN(bytes.size - at, LONGEST_TEXT))
		       ? (const char *)bytes.data + at
		       : "";
}

static void frame_add(struct naming *naming, const struct function *function, const char *name,
		      uint64_t address, bool inlined)
{
	int32_t file = value_at(function, FUNCTION_FILE, address),
		line = value_at(function, FUNCTION_LINE, address);
	uint64_t unit =
		table_of(function, HEADER_UNITS) +
		4 * ((uint64_t)number_at(function, function->at + FUNCTION_UNIT) + (uint32_t)file);
	const char *path = file < 0 || line <= 0
				   ? ""
				   : text_at(function, HEADER_FILES, number_at(function, unit));

	naming_add(naming, *name ? name : "??", SIZE_MAX, path, line, inlined);
}

/* Its function's name, or NULL; and an address that has the line of the call. */
struct inlined {
	const char *name;
	uint64_t address;
};

static uint64_t tables_offset(const struct function *function)
{
	return go_version(function->lines.bytes) == GO_1_18 ? 40 : 44;
}

/* Its place among the function's inlined calls, or -1. */
static int32_t inlined_index(const struct function *function, uint64_t address)
{
	return number_at(function, function->at + FUNCTION_TABLES) > TABLE_INLINED
		       ? value_at(function, tables_offset(function) + 4UL * TABLE_INLINED, address)
		       : -1;
}

static struct inlined inlined_read(const struct go_tables *go, const struct function *function,
				   uint64_t index)
{
	const struct bytes_memory data = { { bytes_read }, go->functions };
	uint64_t tables = number_at(function, function->at + FUNCTION_TABLES);
	uint64_t tree = number_at(function, function->at + tables_offset(function) +
						    4 * (tables + DATA_INLINED));
	uint64_t call =
		tree + (go_version(go->lines) == GO_1_18 ? index * 20 + 12 : index * 16 + 4);
	uint32_t name = memory_int(&data.memory, call);
	bool is_named = call + 8 <= go->functions.size && *text_at(function, HEADER_NAMES, name) &&
			(!name || !*text_at(function, HEADER_NAMES, name - 1));

	return (struct inlined){ is_named ? text_at(function, HEADER_NAMES, name) : NULL,
				 function->entry + (uint32_t)memory_int(&data.memory, call + 4) };
}

/* Zeros would pass for a call of the first function that has a name, so the names must differ. */
bool go_tables_agree(const struct go_tables *go)
{
	struct function function, caller;
	const char *first = NULL;
	bool differ = false;
	int checked = 0;

	for (uint64_t address = go->text;
	     checked < TREES_CHECKED && address - go->text < UINT16_MAX; address += 64) {
		int32_t index = function_find(go, address, &function)
					? inlined_index(&function, address)
					: -1;
		struct inlined call;

		if (index < 0)
			continue;
		call = inlined_read(go, &function, index);
		if (!call.name || !function_find(go, call.address, &caller) ||
		    caller.at != function.at)
			return false;
		first = first ?: call.name;
		differ |= call.name != first;
		checked++;
	}
	return budget_allows(1) && (differ || !checked);
}

struct stack *go_describe(const struct go_tables *go, uint64_t address)
{
	struct naming naming = {};
	struct function function;

	if (!function_find(go, address, &function))
		return NULL;
	while (naming.count < MOST_INLINED) {
		int32_t index = inlined_index(&function, address);
		struct inlined call =
			index < 0 ? (struct inlined){ .name = text_at(
							      &function, HEADER_NAMES,
							      number_at(&function,
									function.at +
										FUNCTION_NAME)) }
				  : inlined_read(go, &function, index);

		frame_add(&naming, &function, call.name ?: "", address, index >= 0);
		if (index < 0 || !call.name)
			break;
		address = call.address;
	}
	return stack_copy(&(struct stack){ .count = naming.count, .frames = naming.frames });
}
