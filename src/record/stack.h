/* Reads the frames of a stack as a traceback. */
#pragma once

#include "record/owner.h"
#include "record/words.h"

/* Some of a stack's frames. */
struct excerpt {
	size_t count;
	const struct frame *frames[STACK_FRAMES];
};

/* A copy with its text, in one block for free(). NULL for NULL. */
struct stack *stack_copy(const struct stack *stack);

/* The frames worth a reader's time: not libc's, nor an interpreter's around a script's. */
struct excerpt stack_fold(const struct stack *stack);

/* Whether two stacks, of which one may be cut shorter, tell of the same calls. */
bool stack_is_same(const struct stack *one, const struct stack *other);

/* Whether it has that very call. NULL has none. */
bool stack_has(const struct stack *stack, const struct frame *frame);

/* A package may seem the user's only because the stack was cut short. */
enum ownership { OWNS_NOTHING, OWNS_PACKAGE, OWNS_FILE };

enum ownership stack_ownership(const struct stack *stack);

/* "save_cart at cart.py:41, in checkout at views.py:88, through pymemcache" */
const char *stack_place(const struct stack *stack, char text[PHRASE_SIZE]);
#define PLACE(stack) stack_place(stack, (char[PHRASE_SIZE]){})

/* The two innermost functions of the user's own, without their lines. */
struct landmark {
	struct stack stack;
	struct frame frames[2];
	char functions[2][PHRASE_SIZE];
};

const struct stack *stack_landmark_frames(const struct stack *stack, struct landmark *landmark);

/* The same as text to compare; "" if none has a name. */
const char *stack_landmark(const struct stack *stack, char text[PHRASE_SIZE]);

/* A frame's text in outputs and recordings. */
#define FRAME_SIZE 4096

/* "save at cart.py:41" */
const char *frame_place(const struct frame *frame, char text[FRAME_SIZE]);

/* "save at cart.py:41 (python)" */
const char *frame_format(const struct frame *frame, char text[FRAME_SIZE]);
#define FRAME(frame) frame_format(frame, (char[FRAME_SIZE]){})

/* The reverse, for any text that fits. Cuts `text` into the parts that the frame points to. */
struct frame frame_parse(char *text);
