#include "record/stack.h"

#define ADD(...) text_append(text, FRAME_SIZE, __VA_ARGS__)

static const char *const runtime_names[RUNTIME_COUNT] = { "",	      "python",	       "php",
							  "ruby",     "java",	       "node",
							  "perf map", "generated code" };

static enum runtime runtime_named(const char *name)
{
	enum runtime runtime = RUNTIME_COUNT - 1;

	while (runtime && strcmp(name, runtime_names[runtime]) != 0)
		runtime--;
	return runtime;
}

const char *frame_place(const struct frame *frame, char text[FRAME_SIZE])
{
	snprintf(text, FRAME_SIZE, "%s", frame->function);
	if (frame->address)
		ADD("0x%" PRIx64, frame->address);
	if (*frame->file)
		ADD(" at %s", frame->file);
	if (frame->line)
		ADD(":%u", frame->line);
	return text;
}

/* A program that has a runtime's name is marked, or its frames would pass for a script's. */
const char *frame_format(const struct frame *frame, char text[FRAME_SIZE])
{
	frame_place(frame, text);
	if (frame->runtime)
		ADD(" (%s)", runtime_names[frame->runtime]);
	else if (*frame->module)
		ADD(" (%s%s%s)", frame->module, runtime_named(frame->module) ? ", native" : "",
		    frame->inlined ? ", inlined" : "");
	return text;
}

static bool suffix_cut(char *text, const char *suffix)
{
	size_t length = strlen(text), cut = strlen(suffix);

	if (length <= cut || strcmp(text + length - cut, suffix) != 0)
		return false;
	text[length - cut] = '\0';
	return true;
}

static struct frame frame_split(char *text)
{
	struct frame frame = { .function = text, .file = "", .module = "" };
	char *module = strrchr(text, '('), *file, *line;

	if (module && module > text && module[-1] == ' ' && suffix_cut(module, ")")) {
		module++ [-1] = '\0';
		frame.runtime = runtime_named(module);
		frame.inlined = suffix_cut(module, ", inlined");
		suffix_cut(module, ", native");
		frame.module = frame.runtime ? "" : module;
	}
	file = frame.runtime == RUNTIME_JIT ? NULL : strstr(text, " at ");
	if (file) {
		*file = '\0';
		frame.file = file + strlen(" at ");
		line = strrchr(frame.file, ':');
		frame.line = line ? strtoul(line + 1, NULL, 10) : 0;
		if (frame.line)
			*line = '\0';
	} else if (text_starts(text, "0x")) {
		frame.address = strtoull(text, NULL, 16);
		frame.function = "";
	}
	return frame;
}

/* Text that would not come out the same again is kept whole, as the function. */
struct frame frame_parse(char *text)
{
	char given[FRAME_SIZE], again[FRAME_SIZE];
	size_t length = (char *)mempcpy(given, text, strlen(text) + 1) - given;
	struct frame frame = frame_split(text);

	if (strcmp(given, frame_format(&frame, again)) != 0)
		frame = (struct frame){ .function = memcpy(text, given, length),
					.file = "",
					.module = "" };
	frame.own = frame_is_own(&frame);
	return frame;
}
