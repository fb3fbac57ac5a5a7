#include "stack/unwind.h"

#include "record/stack.h"
#include "stack/budget.h"
#include "stack/targets.h"

#define MAX_STARTING 32
#define NATIVE_FRAMES (STACK_FRAMES - NP_SCRIPT_FRAMES)
#define LIBRARY_FRAMES 48 /* before the first of the user's own */
#define FUNCTION_SIZE 368
#define FILE_SIZE 128
#define MODULE_SIZE 96
#define MISS_PAUSE_NS 1000000000

struct unwinder {
	struct targets targets;
	struct images images;
	struct process_memory memory;
	/* Processes that have just run an interpreter, which takes a moment to load and start. */
	struct {
		uint32_t pid;
		uint64_t since_ns, next_ns;
	} starting[MAX_STARTING];
};

/* The work on one event. */
struct trace {
	struct walk walk;
	bool has_own, is_lost, has_had_rules;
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
	return fd < 0 ? NULL
		      : images_load(images, fd, trace->target->root, mapping->path,
				    &mapping->image);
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

/* An interpreter's own frames are of little use beside its script's. */
static bool trace_has_room(const struct trace *trace)
{
	return trace->count <
	       (trace->script_count ? trace->script_count + NATIVE_FRAMES : STACK_FRAMES);
}

/* However deep a library's calls go, there is room for the frame that called it. */
static void trace_add(struct trace *trace, struct frame frame, uint64_t address)
{
	size_t at = trace->count;

	trace_set(trace, at, frame);
	trace->has_own |=
		trace->frames[at].own && (frame.runtime || !trace->target->interpreter.status);
	if (!trace->has_own && at == LIBRARY_FRAMES)
		trace_set(trace, --at, frame);
	trace->addresses[at] = address;
	trace->count = at + 1;
}

static bool walk_add(struct walk *walk, const struct script_place *place)
{
	struct trace *trace = container_of(walk, struct trace, walk);
	enum runtime runtime = trace->target->interpreter.script.language->runtime;

	if (trace_has_room(trace))
		trace_add(trace,
			  (struct frame){ place->function, owner_path(runtime, place->file), "",
					  .line = place->line, .runtime = runtime },
			  0);
	return trace_has_room(trace);
}

/* Returns false if the runtime has no frames from here on. */
static bool trace_walk(struct trace *trace, struct cursor cursor)
{
	const struct interpreter *interpreter = &trace->target->interpreter;
	size_t before = trace->count;

	if (interpreter->status != INTERPRETER_KNOWN || !interpreter->script.language->walk)
		return false;
	trace->is_lost =
		!interpreter->script.language->walk(&interpreter->script, &trace->walk, &cursor);
	return trace->count > before;
}

/*
 * Adds the cursor's frame and moves to its caller. A word from the stack gets no further than this
 * unless it points into the process's code, so a wrong turn can't put its data in a frame.
 */
static bool trace_step(struct trace *trace, struct cursor *cursor)
{
	uint64_t address = cursor_address(cursor), in_module;
	struct mapping *mapping = trace_find_mapping(trace, address);
	const struct stack *calls = &(struct stack){};
	struct frame frame = {
		.function = "??", .file = "", .module = "", .runtime = RUNTIME_GENERATED
	};
	Dwarf_Frame *rules = NULL;
	int64_t go_size = -1;
	struct image *image;
	bool moved;

	if (!mapping)
		return false;
	in_module = address - mapping->start + mapping->offset;
	image = trace_find_image(trace, mapping);
	if (image && image_address(image, in_module, &in_module)) {
		calls = image_describe(image, in_module);
		go_size = image_go_frame_size(image, in_module);
		rules = go_size < 0 ? image_rules(image, in_module) : NULL;
	}
	/* musl has no rules. If static, it lies below the first frame that has them. */
	trace->has_had_rules |= rules || go_size >= 0;
	moved = image && !rules && (!trace->has_had_rules || strstr(mapping->path, "musl")) &&
		cursor_step_by_code(cursor, trace->walk.memory);
	if (!rules && !moved && trace_walk(trace, *cursor))
		return false;
	if (image && image_is_unknown_go(image))
		trace->walk.note = "This version of Go is unknown, or its tables are damaged.";
	if (mapping->path)
		frame = (struct frame){ "", "", basename(mapping->path), .address = in_module };
	for (size_t i = 0; i < calls->count && trace_has_room(trace); i++) {
		frame = calls->frames[i];
		frame.module = basename(mapping->path ?: "");
		trace_add(trace, frame, 0);
	}
	if (!calls->count)
		trace_add(trace, frame, address);
	moved = moved ||
		(go_size < 0 ? cursor_step(cursor, rules) : cursor_step_by_size(cursor, go_size));
	free(rules);
	return moved && strcmp(frame.function, "main") != 0 &&
	       strcmp(frame.function, "runtime.goexit") != 0;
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
	       text_starts(frame->function, "zend_execute") || strstr(frame->function, "vm_exec");
}

static void trace_add_script(struct trace *trace, const struct np_call *call)
{
	const struct script *script = &trace->target->interpreter.script;

	for (size_t i = 0; i < call->frame_count && i < NP_SCRIPT_FRAMES && !trace->is_lost; i++) {
		struct script_place place = {};
		enum place_status status = script->language->place(script, trace->walk.memory,
								   &call->frames[i], &place);

		trace->is_lost = status == PLACE_UNREADABLE;
		if (status == PLACE_NAMED)
			walk_add(&trace->walk, &place);
	}
	trace->script_count = trace->count;
}

/* The script's frames go before the interpreter's innermost loop. */
static struct stack *trace_pack(struct trace *trace)
{
	const struct interpreter *interpreter = &trace->target->interpreter;
	struct stack stack = { trace->count, trace->frames,
			       interpreter->status == INTERPRETER_UNKNOWN ? interpreter->note
									  : trace->walk.note };

	/* What was read before the user's own frame would pass for a place of its own. */
	if (trace->is_lost && !trace->has_own)
		stack = (struct stack){ .note = stack.note
							?: "The code had been moved or freed by "
							   "the time that it was read." };
	if (!budget_allows(1))
		stack = (struct stack){ .note = "The stack would have taken too long to read." };
	for (size_t at = trace->script_count; at < stack.count && !runs_script(&trace->frames[at]);
	     at++) {
		struct frame native = trace->frames[at],
			     *script = &trace->frames[at - trace->script_count];

		memmove(script + 1, script, trace->script_count * sizeof(*script));
		*script = native;
	}
	frames_claim(trace->frames, stack.count);
	return stack.count || stack.note ? stack_copy(&stack) : NULL;
}

struct stack *unwinder_unwind(struct unwinder *unwinder, const struct np_stack_event *event)
{
	struct trace trace = { .walk.add = walk_add,
			       .unwinder = unwinder,
			       .time_ns = event->head.time_ns };
	const struct np_call *call = &event->call;
	const struct interpreter *interpreter;
	struct stack *stack;
	struct cursor cursor;
	bool is_known, is_noted;

	if (!call->pid)
		return NULL;
	trace.target = target_open(&unwinder->targets, call->pid, call->tid);
	trace.walk.memory = memory_of_process(&unwinder->memory, (pid_t)call->pid);
	trace.walk.root = trace.target->root;
	interpreter = &trace.target->interpreter;
	is_known = interpreter->status == INTERPRETER_KNOWN;
	is_noted = is_known && interpreter->script.language->place;
	if (is_known && !call->interpreted)
		target_examine(&unwinder->targets, trace.target);
	/* The kernel side did not yet know what to copy, or the process is gone. */
	if (call->interpreted ? !is_known
			      : is_noted || (is_known && call->previous &&
					     interpreter->script.runtime.far_offset)) {
		target_close(trace.target);
		return NULL;
	}
	budget_begin_stack();
	if (is_noted)
		trace_add_script(&trace, call);
	cursor_start(&cursor, event);
	for (int i = 0; i < WALK_STEPS && budget_allows(UINT8_MAX) && trace_has_room(&trace) &&
			trace_step(&trace, &cursor);
	     i++)
		;
	trace_name_generated_code(&trace);
	target_close(trace.target);
	stack = trace_pack(&trace);
	budget_end_stack();
	return stack;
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
	if (!targets_know_image(&unwinder->targets, pid))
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
