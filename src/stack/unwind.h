/* Turns a copy of a writer's stack into frames that people can read. */
#pragma once

#include "control.h"
#include "record/model.h"

struct unwinder;

/* Hears of each interpreter whose frames can be named, for the kernel side to note them. */
typedef void runtime_found_fn(void *context, const struct np_image *image,
			      const struct np_runtime *runtime);

struct unwinder *unwinder_new(runtime_found_fn *found, void *context);
void unwinder_free(struct unwinder *unwinder);

/*
 * Call it as soon as the event arrives, while the process's mappings can still be read. Returns
 * the frames and their text in one block for free(), or NULL if there are none.
 */
struct stack *unwinder_unwind(struct unwinder *unwinder, const struct np_stack_event *event);

/* Looks for an interpreter in a process that is running. */
void unwinder_meet(struct unwinder *unwinder, uint32_t pid);

/* The same for one that has just started. Call unwinder_poll() often until it returns false. */
void unwinder_expect(struct unwinder *unwinder, uint32_t pid);
bool unwinder_poll(struct unwinder *unwinder);
