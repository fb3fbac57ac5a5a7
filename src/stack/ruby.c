/* Ruby's frames: label, file and line. Only instruction sequences are read, never a variable. */

#include "stack/script.h"

/* The same in every version. */
enum { FRAME_PC = 0, FRAME_ISEQ = 2, ISEQ_BODY = 16 };
enum { BODY_SIZE = 4, BODY_CODE = 8, BODY_PATH = 64, BODY_LABEL = 80 };
enum { LINES_ENTRIES = 0, LINES_COUNT = 16, LINES_INDEX = 24, LINE_ENTRY_BYTES = 12 };
enum { TYPE_MASK = 0x1f, TYPE_STRING = 5, TYPE_ARRAY = 7, TYPE_INTERNAL = 0x1a };
enum { FIRST_USER_FLAG = 1 << 13, OBJECT_LENGTH = 16, STRING_DATA = 24, ARRAY_DATA = 32 };

/* For 64 bits. */
static const struct layout {
	unsigned int version;
	uint8_t frame_words;
	uint8_t lines;
} layouts[] = {
	{ 301, 8, 120 }, { 302, 8, 112 }, { 303, 7, 112 }, { 304, 7, 112 }, { 400, 7, 112 },
};

static enum script_status ruby_identify(struct script *script, const struct memory *memory,
					const char *file UNUSED, char note[SCRIPT_NOTE_SIZE])
{
	char text[6] = "", *minor;

	if (!memory->read(memory, script->symbols[0], text, sizeof(text) - 1))
		return SCRIPT_STARTING;
	script->version = strtoul(text, &minor, 10) * 100;
	script->version += *minor == '.' ? strtoul(minor + 1, NULL, 10) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		if (layouts[i].version != script->version)
			continue;
		*(struct layout *)script->state = layouts[i];
		script->runtime = (struct np_runtime){ .frames = NP_FRAMES_PACKED,
						       .code = FRAME_ISEQ,
						       .position = FRAME_PC,
						       .frame_words = layouts[i].frame_words };
		return SCRIPT_KNOWN;
	}
	snprintf(note, SCRIPT_NOTE_SIZE,
		 "This Ruby is not one of 3.1 to 4.0, so only native frames are shown.");
	return SCRIPT_UNKNOWN;
}

/* A short string is inside its object, and in 3.1 has its length among the flags. */
static bool string_read(const struct script *script, const struct memory *memory, uint64_t string,
			char *out, size_t size)
{
	uint64_t flags = memory_word(memory, string), data = string + STRING_DATA;
	uint64_t length = memory_word(memory, string + OBJECT_LENGTH);

	if (flags & FIRST_USER_FLAG) {
		data = memory_word(memory, data);
	} else if (script->version == 301) {
		data = string + OBJECT_LENGTH;
		length = flags >> 14 & 0x1f;
	}
	if ((flags & TYPE_MASK) != TYPE_STRING || !length || length >= size)
		return false;
	out[length] = '\0';
	return memory->read(memory, data, out, length);
}

/* A string, or an array of that and the real path. */
static uint64_t path_of(const struct memory *memory, uint64_t object)
{
	uint64_t flags = memory_word(memory, object);

	if ((flags & TYPE_MASK) != TYPE_ARRAY)
		return object;
	return memory_word(memory, flags & FIRST_USER_FLAG
					   ? object + OBJECT_LENGTH
					   : memory_word(memory, object + ARRAY_DATA));
}

/*
 * How many entries begin at or before a position. The first 54 positions have that as a number of
 * 7 bits. Then each 512 have a block: the count before it, that before each eighth, and a bit each.
 */
static uint64_t entries_up_to(const struct memory *memory, uint64_t index, uint64_t position)
{
	enum {
		DIRECT = 54,
		IN_WORD = 9,
		DIRECT_BYTES = 48,
		BLOCK = 512,
		BLOCK_BYTES = 80,
		EIGHTHS = 8,
		BITS = 16
	};
	uint64_t block, eighth;

	if (position < DIRECT)
		return memory_word(memory, index + position / IN_WORD * 8) >>
			       (position % IN_WORD * 7) &
		       0x7f;
	position -= DIRECT;
	block = index + DIRECT_BYTES + position / BLOCK * BLOCK_BYTES;
	eighth = position % BLOCK / 64;
	return (uint32_t)memory_int(memory, block) +
	       (eighth ? memory_word(memory, block + EIGHTHS) >> ((eighth - 1) * 9) & 0x1ff : 0) +
	       __builtin_popcountll(memory_word(memory, block + BITS + eighth * 8)
				    << (63 - position % 64));
}

static int line_read(const struct memory *memory, uint64_t lines, uint64_t position)
{
	uint32_t count = memory_int(memory, lines + LINES_COUNT);
	uint64_t rank = count > 1 ? entries_up_to(memory, memory_word(memory, lines + LINES_INDEX),
						  position)
				  : count;

	return rank && rank <= count
		       ? memory_int(memory, memory_word(memory, lines + LINES_ENTRIES) +
						    (rank - 1) * LINE_ENTRY_BYTES)
		       : 0;
}

/* Compaction moves the object, but not its code. So a position inside that shows it is the same. */
static enum place_status ruby_place(const struct script *script, const struct memory *memory,
				    const struct np_script_frame *frame, struct script_place *place)
{
	uint64_t body = memory_word(memory, frame->code + ISEQ_BODY);
	uint64_t position =
		(frame->position - memory_word(memory, body + BODY_CODE)) / sizeof(uint64_t);
	int line;

	if ((memory_word(memory, frame->code) & TYPE_MASK) != TYPE_INTERNAL ||
	    position > (uint32_t)memory_int(memory, body + BODY_SIZE))
		return PLACE_UNREADABLE;
	/* The frame that stands for the top level before any code runs. */
	if (!position)
		return PLACE_NO_CALL;
	if (!string_read(script, memory, memory_word(memory, body + BODY_LABEL), place->function,
			 sizeof(place->function)) ||
	    !string_read(script, memory, path_of(memory, memory_word(memory, body + BODY_PATH)),
			 place->file, sizeof(place->file)))
		return PLACE_UNREADABLE;
	/* It has already moved past the call. */
	line = line_read(memory, body + ((const struct layout *)script->state)->lines,
			 position - 1);
	place->line = line > 0 ? line : 0;
	return PLACE_NAMED;
}

const struct language ruby_language = {
	.runtime = RUNTIME_RUBY,
	.files = { "ruby" },
	.symbols = { "ruby_version" },
	.state_size = sizeof(struct layout),
	.identify = ruby_identify,
	.place = ruby_place,
};
