#include "stack/unwind.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record/stack.h"
#include "stack/jit.h"
#include "stack/maps.h"
#include "stack/step.h"
#include "stack/targets.h"
#include "util/text.h"
#include "util/util.h"

#define MAX_STARTING 32
#define NATIVE_FRAMES (STACK_FRAMES - NP_SCRIPT_FRAMES)
#define FUNCTION_SIZE 368
#define FILE_SIZE 128
#define MODULE_SIZE 96
#define MISS_PAUSE_NS 1000000000

struct unwinder {
	struct targets targets;
	struct images images;
	/* Processes that have just run an interpreter, which takes a moment to load and start. */
	struct {
		uint32_t pid;
		uint64_t since_ns, next_ns;
	} starting[MAX_STARTING];
};

/* The work on one event. */
struct trace {
	struct unwinder *unwinder;
	struct target *target;
	uint64_t time_ns;
	size_t count, script_count; /* a script's frames come first here */
	struct frame frames[STACK_FRAMES];
	uint64_t addresses[STACK_FRAMES]; /* of those that no file names, and that a perf map may */
	struct {
		char function[FUNCTION_SIZE], file[FILE_SIZE], module[MODULE_SIZE];
	} texts[STACK_FRAMES];
};

/* An unknown address is in code that was mapped since the last look, or it is no address. */
static struct mapping *trace_find_mapping(struct trace *trace, uint64_t address)
{
	struct target *target = trace->target;
	struct mapping *mapping = maps_find(&target->maps, address);

	if (mapping || target->maps.read_ns > trace->time_ns ||
	    trace->time_ns < target->next_miss_ns)
		return mapping;
	target_read_maps(&trace->unwinder->targets, target);
	mapping = maps_find(&target->maps, address);
	if (!mapping)
		target->next_miss_ns = trace->time_ns + MISS_PAUSE_NS;
	return mapping;
}

static struct image *trace_find_image(struct trace *trace, struct mapping *mapping)
{
	struct images *images = &trace->unwinder->images;
	struct image *image = mapping->used ? images_find(images, &mapping->image) : NULL;
	int fd;

	if (image || !mapping->path)
		return image;
	mapping->used = true;
	/* A script's frames are read from memory, which will not wait for that. */
	mapping->image.is_brief = trace->target->interpreter.status == INTERPRETER_KNOWN;
	fd = mapping_open(mapping, trace->target->proc, trace->target->root);
	return fd < 0 ? NULL : images_load(images, fd, trace->target->root, &mapping->image);
}

static void trace_set(struct trace *trace, size_t at, struct frame frame)
{
	__auto_type text = &trace->texts[at];

	frame.function = text_from_bytes(frame.function, SIZE_MAX, text->function, FUNCTION_SIZE);
	frame.file = text_from_bytes(frame.file, SIZE_MAX, text->file, FILE_SIZE);
	frame.module = text_from_bytes(
		frame.module,
		(strstr(frame.module, " (deleted)") ?: strchr(frame.module, 0)) - frame.module,
		text->module, MODULE_SIZE);
	frame.own = frame_is_own(&frame);
	trace->frames[at] = frame;
}

static bool trace_has_room(const struct trace *trace)
{
	return trace->count - trace->script_count < NATIVE_FRAMES;
}

/*
 * Adds the cursor's frame and moves to its caller. A word from the stack gets no further than this
 * unless it points into the process's code, so a wrong turn can't put its data in a frame.
 */
static bool trace_step(struct trace *trace, struct cursor *cursor)
{
	uint64_t address = cursor_address(cursor), in_module;
	struct mapping *mapping = trace_find_mapping(trace, address);
	Dwarf_Frame *rules = NULL;
	const struct stack *calls = &(struct stack){};
	struct frame frame = {
		.function = "??", .file = "", .module = "", .runtime = RUNTIME_GENERATED
	};
	struct image *image;
	bool moved;

	if (!mapping)
		return false;
	in_module = address - mapping->start + mapping->offset;
	image = trace_find_image(trace, mapping);
	if (image && image_address(image, in_module, &in_module)) {
		calls = image_describe(image, in_module);
		rules = image_rules(image, in_module);
	}
	if (mapping->path)
		frame = (struct frame){ "", "", basename(mapping->path), .address = in_module };
	for (size_t i = 0; i < calls->count && trace_has_room(trace); i++) {
		frame = calls->frames[i];
		frame.module = basename(mapping->path ?: "");
		trace_set(trace, trace->count++, frame);
	}
	if (!calls->count) {
		trace->addresses[trace->count] = address;
		trace_set(trace, trace->count++, frame);
	}
	moved = cursor_step(cursor, rules);
	free(rules);
	return moved && strcmp(frame.function, "main") != 0;
}

static void trace_name_generated_code(struct trace *trace)
{
	struct target *target = trace->target;
	uint64_t unnamed[STACK_FRAMES];
	size_t count = 0;

	for (size_t i = 0; i < trace->count; i++)
		if (trace->addresses[i])
			unnamed[count++] = trace->addresses[i];
	if (!count)
		return;
	if (!target->jit)
		target->jit = jit_names_new();
	jit_names_update(target->jit, target->proc, target->root, unnamed, count);
	for (size_t i = 0; i < trace->count; i++) {
		const char *name = trace->addresses[i]
					   ? jit_names_find(target->jit, trace->addresses[i])
					   : NULL;

		if (name)
			trace_set(trace, i, (struct frame){ name, "", "", .runtime = RUNTIME_JIT });
	}
}

static bool runs_script(const struct frame *frame)
{
	return text_starts(frame->function, "_PyEval_EvalFrame") ||
	       !strcmp(frame->function, "execute_ex") ||
	       text_starts(frame->function, "zend_execute");
}

/* Returns false if their memory is gone: the rest would then pass for a place of its own. */
static bool trace_add_script(struct trace *trace, const struct np_call *call)
{
	const struct interpreter *interpreter = &trace->target->interpreter;
	struct script_place place;

	for (size_t i = 0; i < call->frame_count && i < NP_SCRIPT_FRAMES; i++) {
		enum place_status status =
			interpreter_place(interpreter, (pid_t)call->pid, &call->frames[i], &place);

		if (status == PLACE_UNREADABLE)
			return false;
		if (status == PLACE_NAMED)
			trace_set(
				trace, trace->count++,
				(struct frame){ place.function, place.file, "", .line = place.line,
						.runtime = interpreter->script.language->runtime });
	}
	trace->script_count = trace->count;
	return true;
}

/* The script's frames go before the interpreter's innermost loop. */
static struct stack *trace_pack(struct trace *trace)
{
	const struct interpreter *interpreter = &trace->target->interpreter;
	struct stack stack = { trace->count, trace->frames,
			       interpreter->status == INTERPRETER_UNKNOWN ? interpreter->note
									  : NULL };

	for (size_t at = trace->script_count; at < trace->count && !runs_script(&trace->frames[at]);
	     at++) {
		struct frame native = trace->frames[at],
			     *script = &trace->frames[at - trace->script_count];

		memmove(script + 1, script, trace->script_count * sizeof(*script));
		*script = native;
	}
	return stack.count ? stack_copy(&stack) : NULL;
}

struct stack *unwinder_unwind(struct unwinder *unwinder, const struct np_stack_event *event)
{
	struct trace trace = { .unwinder = unwinder, .time_ns = event->head.time_ns };
	const struct np_call *call = &event->call;
	struct cursor cursor;
	bool is_known, is_whole;

	if (!call->pid)
		return NULL;
	trace.target = target_open(&unwinder->targets, call->pid, call->tid);
	is_known = trace.target->interpreter.status == INTERPRETER_KNOWN;
	if (is_known && !call->interpreted)
		target_examine(&unwinder->targets, trace.target);
	is_whole = is_known == call->interpreted && trace_add_script(&trace, call);
	cursor_start(&cursor, event);
	while (is_whole && trace_has_room(&trace) && trace_step(&trace, &cursor))
		;
	trace_name_generated_code(&trace);
	target_close(trace.target);
	return is_whole ? trace_pack(&trace) : NULL;
}

/* Returns whether there is no need to look again. */
static bool unwinder_examine(struct unwinder *unwinder, uint32_t pid)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct target *target = target_open(&unwinder->targets, pid, pid);

	if (!target->interpreter.status && target->maps.read_ns < began_ns)
		target_read_maps(&unwinder->targets, target);
	target_close(target);
	return target->interpreter.status || target->root < 0;
}

void unwinder_meet(struct unwinder *unwinder, uint32_t pid)
{
	bool had_warned = unwinder->targets.has_warned;

	/* It may never write, so that it can't be read is no news yet. */
	unwinder->targets.has_warned = true;
	unwinder_examine(unwinder, pid);
	unwinder->targets.has_warned = had_warned;
}

void unwinder_expect(struct unwinder *unwinder, uint32_t pid)
{
	unwinder->starting[pid % MAX_STARTING].pid = pid;
	unwinder->starting[pid % MAX_STARTING].since_ns = clock_ns(CLOCK_MONOTONIC);
	unwinder->starting[pid % MAX_STARTING].next_ns = 0;
}

bool unwinder_poll(struct unwinder *unwinder)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool any = false;

	for (size_t i = 0; i < MAX_STARTING; i++) {
		__auto_type entry = &unwinder->starting[i];

		if (entry->pid && now >= entry->next_ns) {
			entry->next_ns = now + (now - entry->since_ns) / 4;
			if (now - entry->since_ns > NS(STARTING_US) ||
			    unwinder_examine(unwinder, entry->pid))
				entry->pid = 0;
		}
		any |= entry->pid;
	}
	return any;
}

struct unwinder *unwinder_new(runtime_found_fn *found, void *context)
{
	struct unwinder *unwinder = xalloc(sizeof(*unwinder));

	unwinder->targets = (struct targets){ .found = found, .context = context };
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	targets_clear(&unwinder->targets);
	images_clear(&unwinder->images);
	free(unwinder);
}
