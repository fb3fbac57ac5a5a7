#include "record/stack.h"

#include <ctype.h>

#define ADD(...) text_append(text, PHRASE_SIZE, __VA_ARGS__)
#define TIER_MARKS "~^+*" /* by which a JIT shows how far a function has been optimised */

static const char *text_move(char **room, const char *text)
{
	char *copy = *room;

	*room = stpcpy(copy, text) + 1;
	return copy;
}

struct stack *stack_copy(const struct stack *stack)
{
	size_t size = sizeof(*stack);
	struct frame *frames;
	struct stack *copy;
	char *room;

	if (!stack)
		return NULL;
	for (const struct frame *each = stack->frames; each < stack->frames + stack->count; each++)
		size += sizeof(*each) + strlen(each->function) + strlen(each->file) +
			strlen(each->module) + 3;
	copy = xalloc(size + (stack->note ? strlen(stack->note) + 1 : 0));
	frames = (struct frame *)(copy + 1);
	room = (char *)(frames + stack->count);
	*copy = (struct stack){ stack->count, frames,
				stack->note ? text_move(&room, stack->note) : NULL };
	for (size_t i = 0; i < stack->count; i++) {
		frames[i] = stack->frames[i];
		frames[i].function = text_move(&room, frames[i].function);
		frames[i].file = text_move(&room, frames[i].file);
		frames[i].module = text_move(&room, frames[i].module);
	}
	return copy;
}

static bool is_managed(const struct frame *frame)
{
	return frame_is_script(frame) || frame->runtime == RUNTIME_JIT;
}

static bool is_system(const struct frame *frame)
{
	static const char *const modules[] = { "libc.so",   "libc-",	 "libpthread", "ld-",
					       "libstdc++", "libpython", "libphp",     "libjvm",
					       "libnode",   "libuv",	 "libffi",     "libnio",
					       "libjli",    "libruby" };

	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		if (text_starts(frame->module, modules[i]))
			return true;
	return false;
}

/* A stub or a built-in of a JIT has a name with no source. */
static bool is_jit_stub(const struct frame *frame)
{
	const char *name = frame->function;

	return frame->runtime == RUNTIME_JIT && !strstr(name, "JS:") &&
	       !strstr(name, "LazyCompile:") && !strstr(name, "Function:") && !strchr(name, '.') &&
	       !strstr(name, "::") && !strstr(name, " (");
}

/* Which of several like frames an interpreter's own stack has changes as its code warms up. */
struct excerpt stack_fold(const struct stack *stack)
{
	struct excerpt folded = {}, whole = {};
	bool has_managed = false;

	for (; stack && whole.count < stack->count; whole.count++) {
		whole.frames[whole.count] = &stack->frames[whole.count];
		has_managed |= is_managed(&stack->frames[whole.count]);
	}
	for (size_t i = 0; i < whole.count; i++) {
		const struct frame *frame = whole.frames[i];
		bool repeats = i && frame->address && frame_is_library(frame) &&
			       !strcmp(frame->module, frame[-1].module);

		if (has_managed ? is_managed(frame) && !is_jit_stub(frame)
				: !is_system(frame) && !repeats)
			folded.frames[folded.count++] = frame;
	}
	return folded.count ? folded : whole;
}

static bool frames_match(const struct frame *a, const struct frame *b)
{
	if (a->line != b->line || a->address != b->address || strcmp(a->file, b->file) != 0 ||
	    strcmp(a->module, b->module) != 0)
		return false;
	for (const char *one = a->function, *other = b->function;; one++, other++) {
		one += strspn(one, TIER_MARKS);
		other += strspn(other, TIER_MARKS);
		if (*one != *other || !*one)
			return *one == *other;
	}
}

bool stack_has(const struct stack *stack, const struct frame *frame)
{
	for (size_t i = 0; stack && i < stack->count; i++)
		if (frames_match(&stack->frames[i], frame))
			return true;
	return false;
}

/* Returns the count if there is none. */
static size_t own_find(const struct excerpt *folded, size_t from)
{
	while (from < folded->count && !folded->frames[from]->own)
		from++;
	return from;
}

static const char *unread_runtime(const struct stack *stack)
{
	const char *reason = NULL;

	for (size_t i = 0; stack && i < stack->count && !reason; i++)
		reason = owner_unread_runtime(&stack->frames[i]);
	return reason;
}

/* The user's own frames, and in native code those that have no file and so may be. Unnamed JIT
 * frames come and go, so they end the rest. */
static struct excerpt stack_reduce(const struct stack *stack)
{
	struct excerpt folded = stack_fold(stack), reduced = {};
	size_t own = own_find(&folded, 0);
	bool own_only = own < folded.count && is_managed(folded.frames[own]);

	if (own == folded.count && unread_runtime(stack))
		return reduced;
	for (size_t i = 0; i < folded.count && folded.frames[i]->runtime != RUNTIME_GENERATED; i++)
		if (folded.frames[i]->own ||
		    !(own_only || (own < folded.count && *folded.frames[i]->file)))
			reduced.frames[reduced.count++] = folded.frames[i];
	return reduced;
}

bool stack_is_same(const struct stack *one, const struct stack *other)
{
	struct excerpt a = stack_reduce(one), b = stack_reduce(other);

	for (size_t i = 0; i < a.count && i < b.count; i++)
		if (!frames_match(a.frames[i], b.frames[i]))
			return false;
	return true;
}

enum ownership stack_ownership(const struct stack *stack)
{
	struct excerpt folded = stack_fold(stack);
	size_t own = own_find(&folded, 0);

	return own == folded.count		       ? OWNS_NOTHING
	       : strchr(folded.frames[own]->file, '/') ? OWNS_PACKAGE
						       : OWNS_FILE;
}

/* Returns whose queue the write came from, if its frames show that it did. */
static const char *queue_of(const struct stack *stack)
{
	static const struct {
		const char *function, *file, *library;
	} drains[] = {
		{ "connectionCorkNT", "node:_http", "Node's http" },
		{ "onWriteComplete", "node:internal/stream_base", "Node's stream" },
		{ "uncork", "/mqtt-packet/", "MQTT.js" },
		{ "afterConnect", "node:net", "Node's stream" },
		{ "uv__stream_io", "", "libuv" },
		{ "run", "io/netty/channel/AbstractChannelHandlerContext", "Netty" },
	};

	for (size_t i = 0; i < stack->count; i++)
		for (size_t j = 0; j < ARRAY_SIZE(drains); j++)
			if (!strcmp(stack->frames[i].function, drains[j].function) &&
			    strstr(stack->frames[i].file, drains[j].file) &&
			    (*drains[j].file || !is_managed(stack_fold(stack).frames[0])))
				return drains[j].library;
	return NULL;
}

/* With no frame of the user's own. */
static void lack_explain(const struct stack *stack, const struct frame *first,
			 char text[PHRASE_SIZE])
{
	char part[FRAME_SIZE];

	if (queue_of(stack))
		ADD("no line of yours: the write was queued, and %s made it later",
		    queue_of(stack));
	else if (unread_runtime(stack))
		ADD("no line: %s", unread_runtime(stack));
	else if (first->runtime == RUNTIME_GENERATED)
		ADD("no line: the code was generated, and no perf map names it");
	else if (is_system(first) ||
		 (!*first->file && !first->address && !first->runtime && !frame_is_library(first)))
		ADD("no line: the stack could not be followed out of %s", first->module);
	else if (first->address)
		ADD("no line: %s has no symbols; install its debug package", first->module);
	else
		ADD("%s", frame_format(first, part));
}

const char *stack_place(const struct stack *stack, char text[PHRASE_SIZE])
{
	struct excerpt folded = stack_fold(stack);
	size_t own = own_find(&folded, 0), caller = own_find(&folded, own + 1);
	char part[FRAME_SIZE];

	*text = '\0';
	if (own == folded.count) {
		if (folded.count)
			lack_explain(stack, folded.frames[0], text);
		return text;
	}
	ADD("%s", frame_place(folded.frames[own], part));
	if (caller < folded.count)
		ADD(", in %s", frame_place(folded.frames[caller], part));
	if (own && *owner_library(folded.frames[own - 1], part, sizeof(part)))
		ADD(", through %s", part);
	return text;
}

/* With the caller, since one helper often makes the writes of many sites. */
const struct stack *stack_landmark_frames(const struct stack *stack, struct landmark *landmark)
{
	struct excerpt folded = stack_fold(stack);
	size_t own = own_find(&folded, 0);

	*landmark = (struct landmark){ .stack.frames = landmark->frames };
	for (; landmark->stack.count < 2 && own < folded.count; own = own_find(&folded, own + 1)) {
		struct frame *frame = &landmark->frames[landmark->stack.count];
		char *text = landmark->functions[landmark->stack.count++];

		*frame = *folded.frames[own];
		/* A perf map has the line in the name. */
		for (const char *at = folded.frames[own]->function; *at; at++)
			if (*at == ':' && isdigit((unsigned char)at[1]))
				at += strspn(at + 1, "0123456789");
			else if (!strchr(TIER_MARKS, *at))
				ADD("%c", *at);
		frame->function = text;
		frame->file = basename(
			folded.frames[own]->file); /* a package's folder can have its version */
		frame->line = frame->inlined = 0;
	}
	return &landmark->stack;
}

const char *stack_landmark(const struct stack *stack, char text[PHRASE_SIZE])
{
	struct landmark landmark;

	*text = '\0';
	stack = stack_landmark_frames(stack, &landmark);
	for (size_t i = 0; i < stack->count; i++)
		ADD("%s %s;", stack->frames[i].function, stack->frames[i].file);
	return text;
}
