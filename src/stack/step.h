/* Recovers a caller's registers from its callee's and a copy of the stack. */
#pragma once

#include <elfutils/libdw.h>

#include "events.h"
#include "stack/memory.h"

/* DWARF's numbers. V8 keeps the address of its roots in a register. */
#if defined(__aarch64__)
enum { DWARF_V8_ROOTS = 26, DWARF_FP = 29, DWARF_LINK = 30, DWARF_SP = 31, DWARF_PC = 32 };
#elif defined(__x86_64__)
enum { DWARF_FP = 6, DWARF_SP = 7, DWARF_V8_ROOTS = 13, DWARF_PC = 16 };
#else
#error "nagleprobe supports x86-64 and arm64"
#endif

struct cursor {
	const struct np_stack_event *event;
	uint64_t regs[NP_STACK_REGS];
	bool interrupted; /* by a signal: the PC is no return address */
	bool lost_sp;
};

void cursor_start(struct cursor *cursor, const struct np_stack_event *event);

/* An address inside the instruction that this frame was running. */
uint64_t cursor_address(const struct cursor *cursor);

/* A word of the stack. False if the copy does not have it. */
bool cursor_read(const struct cursor *cursor, uint64_t address, uint64_t *value);

/* Moves to the caller of a frame that has its frame record here, and ends just above that. */
bool cursor_step_by_record(struct cursor *cursor, uint64_t record);

/* The same for a function of Go's that has moved the stack pointer by this much. */
bool cursor_step_by_size(struct cursor *cursor, uint32_t bytes);

/* Moves to the caller: by `rules`, or by the frame pointer if they are NULL. False at the end. */
bool cursor_step(struct cursor *cursor, Dwarf_Frame *rules);

/* For musl, which has no rules: follows the code to its return. False, and no move, if it can't. */
bool cursor_step_by_code(struct cursor *cursor, const struct memory *memory);
