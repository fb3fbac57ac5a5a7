#include "stack/node/heap.h"

#include <unistr.h>

#define MOST_TABLE_BYTES (1 << 20)
#define MOST_PIECES 64
#define CHUNK 8192
#define NO_TYPE 0xffff

enum { MAP_TYPE = 12, ARRAY_LENGTH = 8, ARRAY_DATA = 16 };
enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24, FIRST_OTHER_TYPE = 128 };
enum { SEQUENTIAL, CONS, EXTERNAL, SLICED, THIN = 5, FORM = 7, ONE_BYTE = 8, UNCACHED = 16 };

/* A map's own map is its own, which tells an object from whatever has since taken its place. */
static uint32_t type_of(const struct heap *heap, uint64_t object)
{
	uint64_t map = heap_field(heap, object, 0), meta = heap_field(heap, map, 0);

	if (!meta || heap_field(heap, meta, 0) != meta)
		return NO_TYPE;
	return memory_number(heap->memory, heap_address(map) + MAP_TYPE, sizeof(uint16_t));
}

bool heap_is(const struct heap *heap, uint64_t object, enum v8_symbol type)
{
	return type_of(heap, object) == heap->v8->values[type];
}

uint64_t heap_element(const struct heap *heap, uint64_t array, uint64_t index)
{
	return index < (uint32_t)heap_integer(heap, array, ARRAY_LENGTH)
		       ? heap_field(heap, array, ARRAY_DATA + index * sizeof(uint64_t))
		       : 0;
}

struct reel heap_bytes(const struct heap *heap, uint64_t array)
{
	uint64_t data = heap_address(array) + ARRAY_DATA;
	uint32_t length = heap_integer(heap, array, ARRAY_LENGTH);

	return (struct reel){ heap->memory, data, data + length,
			      length > MOST_TABLE_BYTES || type_of(heap, array) == NO_TYPE };
}

struct text {
	struct spelling spelling;
	char *out;
	size_t used, size;
};

static bool flat_spell(struct spelling *spelling, uint64_t data, size_t width, uint64_t length)
{
	const struct memory *memory = spelling->heap->memory;
	uint8_t units[CHUNK * sizeof(uint16_t)];

	for (uint64_t done = 0; done < length && !spelling->is_done; done += CHUNK) {
		size_t count = MIN(length - done, CHUNK);

		if (!memory->read(memory, data + done * width, units, count * width))
			return false;
		for (size_t i = 0; i < count && !spelling->is_done; i++)
			spelling->is_done = !spelling->take(
				spelling,
				width == 1 ? units[i] : units[2 * i] | units[2 * i + 1] << 8);
	}
	return true;
}

static bool string_spell(struct spelling *spelling, uint64_t string, uint64_t from, uint64_t length)
{
	const struct heap *heap = spelling->heap;
	uint32_t type = type_of(heap, string),
		 whole = memory_int(heap->memory, heap_address(string) + STRING_LENGTH);
	uint64_t first = heap_field(heap, string, STRING_FIRST),
		 second = heap_field(heap, string, STRING_SECOND);
	size_t width = type & ONE_BYTE ? 1 : 2;

	if (type >= FIRST_OTHER_TYPE || from > whole || spelling->pieces++ >= MOST_PIECES)
		return false;
	length = MIN(length, whole - from);
	switch (type & FORM) {
	case SEQUENTIAL:
		return flat_spell(spelling, heap_address(string) + STRING_FIRST + from * width,
				  width, length);
	case EXTERNAL:
		return !(type & UNCACHED) &&
		       flat_spell(spelling, second + from * width, width, length);
	case SLICED:
		return string_spell(spelling, first, from + (second >> 32), length);
	case THIN:
		return string_spell(spelling, first, from, length);
	case CONS:
		return !from && string_spell(spelling, first, 0, length) &&
		       string_spell(spelling, second, 0, length);
	default:
		return false;
	}
}

bool heap_spell(struct spelling *spelling, uint64_t string, uint64_t length)
{
	return string_spell(spelling, string, 0, length);
}

static bool text_take(struct spelling *spelling, uint16_t unit)
{
	struct text *text = container_of(spelling, struct text, spelling);
	bool is_half = unit >= 0xd800 && unit < 0xe000;
	int bytes = u8_uctomb((uint8_t *)text->out + text->used, unit && !is_half ? unit : '?',
			      (int)(text->size - text->used - 1));

	text->used += MAX(bytes, 0);
	return bytes > 0;
}

bool heap_text(const struct heap *heap, uint64_t string, char *out, size_t size)
{
	struct text text = { { heap, .take = text_take }, out, strlen(out), size };
	bool is_read = heap_spell(&text.spelling, string, size);

	out[text.used] = '\0';
	return is_read;
}
