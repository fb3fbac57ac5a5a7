/* PHP's frames: function, file and line. Only functions are read, never a variable. */

#include "stack/script.h"

/* The same in every version. */
enum { TABLE_BUCKETS = 16, MODULE_API = 4, MODULE_DEBUG = 8, STRING_LENGTH = 16, STRING_DATA = 24 };
enum { FRAME_OPLINE = 0, FRAME_FUNCTION = 3, FRAME_PREVIOUS = 6, OPLINE_LINE = 24 };
enum { FUNCTION_NAME = 8, FUNCTION_CLASS = 16, CLASS_NAME = 8 };
enum { INTERNAL_FUNCTION = 1, USER_FUNCTION = 2, EVAL_CODE = 4 };
enum { SYMBOL_MODULES, SYMBOL_EXECUTOR };

/* For 64 bits. The first and last line of a function follow its file. */
static const struct layout {
	uint32_t api;
	uint16_t current_frame, file;
} layouts[] = {
	{ 20190902, 488, 136 }, /* 7.4 */
	{ 20200930, 488, 144 }, /* 8.0 */
	{ 20210902, 488, 144 }, /* 8.1 */
	{ 20220829, 488, 152 }, /* 8.2 */
	{ 20230831, 488, 144 }, /* 8.3 */
	{ 20240924, 488, 168 }, /* 8.4 */
	{ 20250925, 512, 168 }, /* 8.5 */
};

#define FILE_OFFSET (((const struct layout *)script->state)->file)

/* Each module has the version of the engine. A thread-safe build has no executor_globals. */
static enum script_status php_identify(struct script *script, const struct memory *memory,
				       const char *file UNUSED, char note[SCRIPT_NOTE_SIZE])
{
	uint64_t module = memory_word(
		memory, memory_word(memory, script->symbols[SYMBOL_MODULES] + TABLE_BUCKETS));

	script->version = memory_number(memory, module + MODULE_API, sizeof(uint32_t));
	if (!script->version)
		return SCRIPT_STARTING;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		if (layouts[i].api != script->version || !script->symbols[SYMBOL_EXECUTOR] ||
		    memory_number(memory, module + MODULE_DEBUG, 1))
			continue;
		*(struct layout *)script->state = layouts[i];
		script->runtime = (struct np_runtime){
			.frames = NP_FRAMES_LINKED,
			.callers_are_near = true,
			.root = script->symbols[SYMBOL_EXECUTOR] + layouts[i].current_frame,
			.previous = FRAME_PREVIOUS,
			.code = FRAME_FUNCTION,
			.position = FRAME_OPLINE,
			.frame_words = FRAME_PREVIOUS + 1,
			.line = OPLINE_LINE,
		};
		return SCRIPT_KNOWN;
	}
	snprintf(note, SCRIPT_NOTE_SIZE,
		 "This PHP is not a build of 7.4 to 8.5 without thread safety, so only native "
		 "frames are shown.");
	return SCRIPT_UNKNOWN;
}

/* Adds the string that `address` points to. An anonymous class has a NUL in its name. */
static bool string_add(const struct memory *memory, uint64_t address, char *out, size_t size)
{
	uint64_t string = memory_word(memory, address);
	uint64_t length = memory_word(memory, string + STRING_LENGTH);
	char bytes[SCRIPT_PATH_SIZE];

	if (!length || length >= sizeof(bytes) ||
	    !memory->read(memory, string + STRING_DATA, bytes, length + 1) || bytes[length])
		return false;
	text_append(out, size, "%s", bytes);
	return true;
}

static bool function_read(const struct memory *memory, uint64_t function, char *out, size_t size)
{
	uint64_t class = memory_word(memory, function + FUNCTION_CLASS);

	if (!memory_word(memory, function + FUNCTION_NAME))
		return snprintf(out, size, "{main}");
	if (class && string_add(memory, class + CLASS_NAME, out, size))
		text_append(out, size, "::");
	return string_add(memory, function + FUNCTION_NAME, out, size);
}

/* A request's code is freed when it ends, so the line must still be where the write found it. */
static bool is_still_there(const struct script *script, const struct memory *memory,
			   const struct np_script_frame *frame)
{
	uint64_t lines = memory_word(memory, frame->code + FILE_OFFSET + sizeof(uint64_t));

	return frame->line >= (uint32_t)lines && frame->line <= lines >> 32 &&
	       frame->line ==
		       memory_number(memory, frame->position + OPLINE_LINE, sizeof(uint32_t));
}

static enum place_status php_place(const struct script *script, const struct memory *memory,
				   const struct np_script_frame *frame, struct script_place *place)
{
	uint64_t type = memory_number(memory, frame->code, 1);

	if (!frame->code ||
	    (type == INTERNAL_FUNCTION && !memory_word(memory, frame->code + FUNCTION_NAME)))
		return PLACE_NO_CALL;
	if (!function_read(memory, frame->code, place->function, sizeof(place->function)))
		return PLACE_UNREADABLE;
	if (type == INTERNAL_FUNCTION)
		return PLACE_NAMED;
	place->line = frame->line;
	return (type == USER_FUNCTION || type == EVAL_CODE) &&
			       is_still_there(script, memory, frame) &&
			       string_add(memory, frame->code + FILE_OFFSET, place->file,
					  sizeof(place->file))
		       ? PLACE_NAMED
		       : PLACE_UNREADABLE;
}

const struct language php_language = {
	.runtime = RUNTIME_PHP,
	.files = { "php" },
	.symbols = { "module_registry", "executor_globals" },
	.state_size = sizeof(struct layout),
	.identify = php_identify,
	.place = php_place,
};
