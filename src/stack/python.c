/* CPython's frames: function, file and line. Only code objects are read, never a variable. */
#include <unistr.h>

#include "stack/script.h"

#define MAX_LINE_TABLE 65536
#define OFFSETS_COOKIE "xdebugpy"
#define OFFSETS_WORDS 96
#define REFERENCE_TAGS 3

/* The same in every version. */
enum { OBJECT_TYPE = 8, OBJECT_SIZE = 16, BYTES_DATA = 32, TEXT_STATE = 32 };
enum { STATE_KIND_SHIFT = 2, STATE_KIND = 7, STATE_COMPACT = 0x20, STATE_ASCII = 0x40 };
enum { SYMBOL_RUNTIME, SYMBOL_CODE_TYPE, SYMBOL_VERSION };

enum member {
	FIRST_INTERPRETER,
	NEXT_INTERPRETER,
	FIRST_THREAD,
	NEXT_THREAD,
	THREAD_ID,
	THREAD_FRAME,
	FRAME_PREVIOUS,
	FRAME_CODE,
	FRAME_POSITION,
	CODE_FILE,
	CODE_NAME,
	CODE_LINES,
	CODE_FIRST_LINE,
	CODE_INSTRUCTIONS,
	ASCII_SIZE,
	MEMBERS
};

/*
 * From each version's headers, for 64 bits. From 3.13, _PyRuntime starts with a table of offsets,
 * and these are the places in that table.
 */
/* clang-format off */
static const struct layout {
	unsigned int minor;
	uint16_t at[MEMBERS];
} layouts[] = {
	{  9, { 32,  0,  8,   8, 176,  24,  24,  32, 104, 104, 112, 120,  40,   0,  48 } },
	{ 10, { 32,  0,  8,   8, 176,  24,  24,  32,  96, 104, 112, 120,  40,   0,  48 } },
	{ 11, { 40,  0, 16,   8, 152,  56,  48,  32,  56, 112, 120, 136,  72, 184,  48 } },
	{ 12, { 40,  0, 72,   8, 136,  56,   8,   0,  56, 112, 120, 136,  68, 192,  40 } },
	{ 13, { 40, 64, 72, 168, 192, 184, 232, 240, 248, 280, 288, 304, 312, 344, 560 } },
	{ 14, { 40, 64, 72, 192, 216, 208, 256, 264, 272, 320, 328, 344, 352, 384, 640 } },
	{ 15, { 40, 64, 72, 192, 240, 208, 320, 328, 336, 384, 392, 408, 416, 448, 736 } },
};
/* clang-format on */

struct python {
	uint32_t at[MEMBERS];
};

#define AT(member) (((const struct python *)script->state)->at[member])

/* Before 3.11 nothing but the file's name tells the version. A letter marks a debug build. */
static unsigned int minor_version(const struct script *script, const struct memory *memory,
				  const char *file)
{
	uint64_t version = memory_word(memory, script->symbols[SYMBOL_VERSION]);
	const char *name = strstr(file, "python3.");
	unsigned long minor;
	char *end;

	if (script->symbols[SYMBOL_VERSION])
		return version >> 24 == 3 ? version >> 16 & 0xff : 0;
	minor = name ? strtoul(name + strlen("python3."), &end, 10) : 0;
	return minor && minor < 11 && (!*end || *end == '.') ? minor : 0;
}

/* A free-threaded build has other objects, and a copy of the instructions for each thread. */
static bool offsets_read(const struct script *script, const struct memory *memory,
			 uint32_t at[MEMBERS])
{
	enum { FREE_THREADED = 2 };
	uint64_t table[OFFSETS_WORDS];

	if (!memory->read(memory, script->symbols[SYMBOL_RUNTIME], table, sizeof(table)) ||
	    memcmp(table, OFFSETS_COOKIE, sizeof(*table)) != 0 || table[FREE_THREADED])
		return false;
	for (int i = 0; i < MEMBERS; i++)
		at[i] = table[at[i] / sizeof(*table)];
	return true;
}

static void layout_apply(struct script *script, const uint32_t at[MEMBERS])
{
	script->runtime = (struct np_runtime){
		.frames = NP_FRAMES_LINKED,
		.callers_are_near = script->version >= 11,
		.root = script->symbols[SYMBOL_RUNTIME] + at[FIRST_INTERPRETER],
		.next_interpreter = at[NEXT_INTERPRETER],
		.first_thread = at[FIRST_THREAD],
		.next_thread = at[NEXT_THREAD],
		.thread_id = at[THREAD_ID],
		.thread_frame = at[THREAD_FRAME],
		.has_cframe = script->version == 11 || script->version == 12,
		.cframe_frame = script->version == 11 ? 8 : 0,
		.code_file = at[CODE_FILE],
		.code_lines = at[CODE_LINES],
		.text_data = at[ASCII_SIZE],
		.previous = at[FRAME_PREVIOUS] / 8,
		.code = at[FRAME_CODE] / 8,
		.position = at[FRAME_POSITION] / 8,
		.frame_words =
			MAX(at[FRAME_PREVIOUS], MAX(at[FRAME_CODE], at[FRAME_POSITION])) / 8 + 1,
	};
}

static enum script_status python_identify(struct script *script, const struct memory *memory,
					  const char *file, char note[SCRIPT_NOTE_SIZE])
{
	uint32_t *at = ((struct python *)script->state)->at;

	script->version = minor_version(script, memory, file);
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		for (int member = 0; member < MEMBERS; member++)
			at[member] = layouts[i].at[member];
		if (layouts[i].minor == script->version &&
		    (script->version < 13 || offsets_read(script, memory, at))) {
			layout_apply(script, at);
			return SCRIPT_KNOWN;
		}
	}
	snprintf(note, SCRIPT_NOTE_SIZE,
		 "This Python is not one of the usual builds of CPython 3.9 to 3.15, so only "
		 "native frames are shown.");
	return SCRIPT_UNKNOWN;
}

static bool text_read(const struct script *script, const struct memory *memory, uint64_t object,
		      char *out, size_t size)
{
	uint64_t state = memory_number(memory, object + TEXT_STATE, 1);
	uint64_t length = memory_word(memory, object + OBJECT_SIZE);
	size_t width = state >> STATE_KIND_SHIFT & STATE_KIND, used = 0;
	/* One that is not ASCII has more members: one for UTF-8, and before 3.12 for wchar_t. */
	uint64_t data = object + AT(ASCII_SIZE) +
			(state & STATE_ASCII	? 0
			 : script->version < 12 ? 24
						: 16);
	uint8_t units[SCRIPT_PATH_SIZE * sizeof(uint32_t)];

	if (!(state & STATE_COMPACT) || !width || width == 3 || width > 4 || !length ||
	    length > SCRIPT_PATH_SIZE || !memory->read(memory, data, units, length * width))
		return false;
	for (size_t i = 0; i < length; i++) {
		uint32_t code = 0;
		int bytes;

		memcpy(&code, units + i * width, width);
		bytes = u8_uctomb((uint8_t *)out + used, code ?: '?', (int)(size - used - 1));
		if (bytes < 0)
			break;
		used += bytes;
	}
	out[used] = '\0';
	return true;
}

struct table {
	const uint8_t *at, *end;
};

/* 3.9: pairs of a step in the bytecode and a step in lines, the first before the second. */
static long line_in_39(struct table table, long line, uint64_t offset)
{
	for (uint64_t address = 0; table.end - table.at >= 2; table.at += 2) {
		address += table.at[0];
		if (address > offset)
			break;
		line += (int8_t)table.at[1];
	}
	return line;
}

/* 3.10: pairs of a length and the step to its line, where -128 stands for no line. */
static long line_in_310(struct table table, long line, uint64_t offset)
{
	for (uint64_t end = 0; table.end - table.at >= 2; table.at += 2) {
		bool has_line = (int8_t)table.at[1] != INT8_MIN;

		line += has_line ? (int8_t)table.at[1] : 0;
		end += table.at[0];
		if (end > offset)
			return has_line ? line : 0;
	}
	return 0;
}

/* Six bits to a byte, least first; the lowest bit of the whole is the sign. */
static long signed_varint(struct table table)
{
	uint32_t value = 0;

	for (int shift = 0; table.at < table.end && shift < 30; shift += 6) {
		value |= (uint32_t)(*table.at & 0x3f) << shift;
		if (!(*table.at++ & 0x40))
			break;
	}
	return value & 1 ? -(long)(value >> 1) : (long)(value >> 1);
}

/* From 3.11: an entry starts with a byte that has the top bit set, a form and a length. */
static long line_in_locations(struct table table, long line, uint64_t offset)
{
	enum { ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };

	for (uint64_t end = 0; table.at < table.end;) {
		uint8_t head = *table.at++, form = head >> 3 & 0xf;

		if (!(head & 0x80))
			continue;
		if (form >= NO_COLUMNS && form != NO_LOCATION)
			line += signed_varint(table);
		else if (form >= ONE_LINE && form < NO_COLUMNS)
			line += form - ONE_LINE;
		end += ((head & 7) + 1ULL) * 2;
		if (end > offset)
			return form == NO_LOCATION ? 0 : line;
	}
	return 0;
}

static long line_read(const struct script *script, const struct memory *memory, uint64_t code,
		      uint64_t position)
{
	static uint8_t bytes[MAX_LINE_TABLE];
	uint64_t object = memory_word(memory, code + AT(CODE_LINES));
	uint64_t size = MIN(memory_word(memory, object + OBJECT_SIZE), sizeof(bytes));
	long first = (long)memory_number(memory, code + AT(CODE_FIRST_LINE), sizeof(uint32_t));
	struct table table = { bytes, bytes + size };

	if (!memory->read(memory, object + BYTES_DATA, bytes, size))
		return 0;
	if (script->version == 9)
		return size < sizeof(bytes) ? line_in_39(table, first, (uint32_t)position) : 0;
	if (script->version == 10)
		return line_in_310(table, first, (uint32_t)position * 2ULL);
	return line_in_locations(table, first, position - code - AT(CODE_INSTRUCTIONS));
}

static uint64_t code_mark(const struct script *script, const struct memory *memory, uint64_t code)
{
	uint64_t file = memory_word(memory, code + AT(CODE_FILE)) + AT(ASCII_SIZE);
	struct reel name = { memory, file, UINT64_MAX, false };
	struct np_code_sample sample = {};
	uint8_t *text = (uint8_t *)sample.file;

	memory->read(memory, memory_word(memory, code + AT(CODE_LINES)) + NP_LINES_DATA,
		     sample.lines, sizeof(sample.lines));
	for (size_t i = 0; i + 1 < sizeof(sample.file) && (text[i] = reel_byte(&name)); i++)
		;
	return np_code_mark(&sample, memory_word(memory, code + AT(CODE_NAME)));
}

static enum place_status python_place(const struct script *script, const struct memory *memory,
				      const struct np_script_frame *frame,
				      struct script_place *place)
{
	uint64_t code = frame->code & ~(uint64_t)REFERENCE_TAGS;
	uint64_t type = memory_word(memory, code + OBJECT_TYPE);
	long line;

	/* Where C calls Python, there is a frame with None or a trampoline for its code. */
	if (type != script->symbols[SYMBOL_CODE_TYPE])
		return script->version >= 13 && (type || !code) ? PLACE_NO_CALL : PLACE_UNREADABLE;
	if (frame->line != code_mark(script, memory, code) ||
	    !text_read(script, memory, memory_word(memory, code + AT(CODE_NAME)), place->function,
		       sizeof(place->function)))
		return PLACE_UNREADABLE;
	if (!strcmp(place->function, "<interpreter trampoline>"))
		return PLACE_NO_CALL;
	if (!text_read(script, memory, memory_word(memory, code + AT(CODE_FILE)), place->file,
		       sizeof(place->file)))
		return PLACE_UNREADABLE;
	line = line_read(script, memory, code, frame->position);
	place->line = line > 0 ? line : 0;
	/* The frame that checks what __init__ returned. */
	return strcmp(place->file, "__init__") ? PLACE_NAMED : PLACE_NO_CALL;
}

const struct language python_language = {
	.runtime = RUNTIME_PYTHON,
	.files = { "python" },
	.symbols = { "_PyRuntime", "PyCode_Type", "Py_Version" },
	.state_size = sizeof(struct python),
	.identify = python_identify,
	.place = python_place,
};
