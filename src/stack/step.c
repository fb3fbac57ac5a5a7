/*
 * libdw finds the rules and they are applied here. libdwfl's own unwinder would read every library
 * again for each process, map the files, and stop at arm64's signed return addresses.
 */
#include "stack/step.h"

#include <dwarf.h>

#if defined(__aarch64__)
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* pointer authentication uses the rest */
#define FRAME_RECORD_IS_AT_TOP false
#else
#define CODE_ADDRESS_MASK UINT64_MAX
#define FRAME_RECORD_IS_AT_TOP true
#endif

void cursor_start(struct cursor *cursor, const struct np_stack_event *event)
{
	*cursor = (struct cursor){ .event = event };
	memcpy(cursor->regs, event->call.regs, sizeof(cursor->regs));
}

uint64_t cursor_address(const struct cursor *cursor)
{
	return cursor->regs[DWARF_PC] - !cursor->interrupted;
}

static bool copy_read(const uint8_t *copy, uint64_t size, uint64_t offset, uint64_t *value)
{
	if (size < sizeof(*value) || offset > size - sizeof(*value))
		return false;
	memcpy(value, copy + offset, sizeof(*value));
	return true;
}

bool cursor_read(const struct cursor *cursor, uint64_t address, uint64_t *value)
{
	const struct np_call *call = &cursor->event->call;
	const uint8_t *stack = cursor->event->stack;
	uint64_t offset = address - call->regs[DWARF_SP];

	return copy_read(stack, MIN(call->size, NP_STACK_BYTES), offset, value) ||
	       copy_read(stack + NP_WINDOW_BYTES, MIN(call->far_size, NP_WINDOW_BYTES),
			 offset - call->far_offset, value);
}

static bool register_read(const struct cursor *cursor, uint64_t number, uint64_t offset,
			  uint64_t *value)
{
	if (number > DWARF_PC)
		return false;
	*value = cursor->regs[number] + offset;
	return true;
}

/* Compilers and libc describe a call's frame with a base, offsets and loads, and nothing more. */
static bool operation_apply(const struct cursor *cursor, const Dwarf_Op *op, uint64_t cfa,
			    uint64_t *value)
{
	switch (op->atom) {
	case DW_OP_call_frame_cfa:
		*value = cfa;
		return true;
	case DW_OP_plus_uconst:
		*value += op->number;
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		return register_read(cursor, op->atom - DW_OP_breg0, op->number, value);
	case DW_OP_bregx:
		return register_read(cursor, op->number, op->number2, value);
	case DW_OP_regx:
		return register_read(cursor, op->number, 0, value);
	case DW_OP_deref:
		return cursor_read(cursor, *value, value);
	default:
		return op->atom == DW_OP_stack_value;
	}
}

static bool expression_run(const struct cursor *cursor, const Dwarf_Op *ops, size_t count,
			   uint64_t cfa, uint64_t *value)
{
	*value = 0;
	for (size_t i = 0; i < count; i++)
		if (!operation_apply(cursor, &ops[i], cfa, value))
			return false;
	return count > 0;
}

static bool register_recover(const struct cursor *cursor, Dwarf_Frame *rules, int number,
			     uint64_t cfa, uint64_t *value)
{
	Dwarf_Op storage[3], *ops;
	size_t count;
	uint8_t last;

	if (dwarf_frame_register(rules, number, storage, &ops, &count))
		return false;
	/* No operations: "unchanged" without an array, and "undefined" with one. */
	if (count == 0)
		return !ops && register_read(cursor, number, 0, value);
	if (!expression_run(cursor, ops, count, cfa, value))
		return false;
	last = ops[count - 1].atom;
	return last == DW_OP_stack_value || last == DW_OP_regx ||
	       cursor_read(cursor, *value, value);
}

static bool step_by_rules(const struct cursor *cursor, Dwarf_Frame *rules, struct cursor *caller)
{
	int return_register = dwarf_frame_info(rules, NULL, NULL, &caller->interrupted);
	uint64_t cfa, value;
	Dwarf_Op *ops;
	size_t count;

	if (return_register < 0 || dwarf_frame_cfa(rules, &ops, &count) ||
	    !expression_run(cursor, ops, count, 0, &cfa))
		return false;
	for (int number = 0; number < DWARF_PC; number++)
		if (register_recover(cursor, rules, number, cfa, &value))
			caller->regs[number] = value;
	caller->regs[DWARF_SP] = cfa;
	return register_recover(cursor, rules, return_register, cfa, &caller->regs[DWARF_PC]);
}

static bool cursor_move(struct cursor *cursor, struct cursor *caller)
{
	caller->regs[DWARF_PC] &= CODE_ADDRESS_MASK;
	if (!caller->regs[DWARF_PC] || (caller->regs[DWARF_PC] == cursor->regs[DWARF_PC] &&
					caller->regs[DWARF_SP] == cursor->regs[DWARF_SP]))
		return false;
	*cursor = *caller;
	return true;
}

bool cursor_step_by_record(struct cursor *cursor, uint64_t record)
{
	struct cursor caller = *cursor;

	caller.interrupted = false;
	caller.regs[DWARF_SP] = record + 2 * sizeof(uint64_t);
	caller.lost_sp = !FRAME_RECORD_IS_AT_TOP;
	return record >= cursor->regs[DWARF_SP] &&
	       cursor_read(cursor, record, &caller.regs[DWARF_FP]) &&
	       cursor_read(cursor, record + sizeof(uint64_t), &caller.regs[DWARF_PC]) &&
	       cursor_move(cursor, &caller);
}

bool cursor_step_by_size(struct cursor *cursor, uint32_t bytes)
{
	uint64_t sp = cursor->regs[DWARF_SP];
	struct cursor caller = *cursor;

#if defined(__aarch64__)
	caller.regs[DWARF_SP] = sp + bytes;
	caller.regs[DWARF_PC] = cursor->regs[DWARF_LINK];
	return (!bytes || cursor_read(cursor, sp, &caller.regs[DWARF_PC])) &&
	       cursor_move(cursor, &caller);
#else
	caller.regs[DWARF_SP] = sp + bytes + sizeof(uint64_t);
	return cursor_read(cursor, sp + bytes, &caller.regs[DWARF_PC]) &&
	       cursor_move(cursor, &caller);
#endif
}

/* JIT compilers write no rules, but they keep a chain of frame records. */
bool cursor_step(struct cursor *cursor, Dwarf_Frame *rules)
{
	struct cursor caller = *cursor;

	if (!rules || cursor->lost_sp)
		return cursor_step_by_record(cursor, cursor->regs[DWARF_FP]);
	caller.interrupted = false;
	return step_by_rules(cursor, rules, &caller) && cursor_move(cursor, &caller);
}
