/* x86-64 only. Every way to the return moves the stack pointer equally, so any one will do. */
#include "stack/step.h"

#define MOST_INSTRUCTIONS 400

enum { REX = 0x40, REX_B = 1, REX_R = 4, REX_W = 8, RSP = 4, ESCAPE = 0x0f };

/*
 * What follows each opcode: nothing (.), an operand (m), a constant of one byte (1) or of four (4),
 * or an operand and such a constant (b, d). The rest (x) have code of their own, or are not known.
 */
static const char forms[] = "mmmm14xxmmmm14xxmmmm14xxmmmm14xxmmmm14xxmmmm14xxmmmm14xxmmmm14xx"
			    "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxmxxxx4d1bxxxxxxxxxxxxxxxxxxxx"
			    "bdxbmmmmmmmmxmxx..........xxxxxxxxxx....14......1111111144444444"
			    "bbxxxxbdxxxxxxxxmmmmxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxmmxxxx..mm";

struct instruction {
	uint8_t rex, opcode, operand;
	int32_t constant;
};

static int32_t constant_read(struct reel *code, size_t size)
{
	uint32_t value = 0;

	for (size_t i = 0; i < size; i++)
		value |= (uint32_t)reel_byte(code) << 8 * i;
	return size == 1 ? (int8_t)value : (int32_t)value;
}

static uint8_t operand_read(struct reel *code)
{
	uint8_t operand = reel_byte(code), mode = operand >> 6;
	uint8_t base = mode != 3 && (operand & 7) == RSP ? reel_byte(code) : operand;

	code->at += mode == 1 ? 1 : mode == 2 || (!mode && (base & 7) == 5) ? 4 : 0;
	return operand;
}

/* A branch comes back as the opcode 0x70, whatever its size and condition. */
static struct instruction instruction_read(struct reel *code)
{
	struct instruction it = {};
	size_t wide = 4;
	char form;

	while ((it.opcode = reel_byte(code)) && strchr("\x2e\x3e\x64\x66\xf0\xf2\xf3", it.opcode))
		wide = it.opcode == 0x66 ? 2 : wide;
	if ((it.opcode & 0xf0) == REX) {
		it.rex = it.opcode;
		it.opcode = reel_byte(code);
	}
	form = forms[it.opcode];
	if (it.opcode == ESCAPE) {
		uint8_t second = reel_byte(code);

		form = (char)((second & 0xf0) == 0x80 ? '4' : second == 5 ? '.' : 'm');
		it.opcode = form == '4' ? 0x70 : ESCAPE;
		code->failed |= second == 0x0b;
	} else if ((it.opcode & 0xf0) == 0x70 || it.opcode == 0xeb) {
		form = '1';
		it.opcode = it.opcode == 0xeb ? 0xe9 : 0x70;
	} else if ((it.opcode | 1) == 0xe9) {
		form = '4';
	} else if ((it.opcode & 0xf0) == 0x50 || it.opcode == 0xc3) {
		form = '.';
	}
	code->failed |= form == 'x';
	if (strchr("mbd", form))
		it.operand = operand_read(code);
	if ((it.opcode | 1) == 0xf7 && !(it.operand & 0x38))
		form = it.opcode & 1 ? 'd' : 'b';
	it.constant = constant_read(code, strchr("1b", form) ? 1 : strchr("4d", form) ? wide : 0);
	code->at += (it.opcode & 0xf8) == 0xb8 && (it.rex & REX_W) ? 4 : 0;
	return it;
}

/* Returns false if it changes the stack pointer in another way, or jumps where is not known. */
static bool stack_follow(struct cursor *cursor, const struct instruction *it)
{
	static const uint8_t numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
	bool is_on_sp = (it->operand & 0xc7) == (0xc0 | RSP) && !(it->rex & REX_B);
	uint64_t *sp = &cursor->regs[DWARF_SP];
	uint8_t middle = it->operand >> 3 & 7;

	if ((it->opcode & 0xf8) == 0x58) {
		cursor_read(cursor, *sp,
			    &cursor->regs[numbers[(it->opcode & 7) | (it->rex & REX_B) << 3]]);
		*sp += sizeof(*sp);
	} else if ((it->opcode & 0xf8) == 0x50 || (it->opcode | 2) == 0x6a ||
		   (it->opcode == 0xff && middle == 6)) {
		*sp -= sizeof(*sp);
	} else if ((it->opcode | 2) == 0x83 && is_on_sp) {
		*sp += middle ? -(int64_t)it->constant : it->constant;
		return middle == 0 || middle == 5;
	} else if (it->opcode == 0xff) {
		return middle != 4;
	} else if (it->opcode == 0x8b || it->opcode == 0x8d) {
		return middle != RSP || (it->rex & REX_R);
	}
	return !is_on_sp || it->opcode == ESCAPE;
}

/* A direct call, or one through a register or memory, ends just there. */
static bool follows_call(const struct memory *memory, uint64_t address)
{
	uint8_t before[7];
	bool does = false;

	if (!memory->read(memory, address - sizeof(before), before, sizeof(before)))
		return false;
	for (size_t i = 0; i + 1 < sizeof(before); i++)
		does |= before[i] == 0xff && (before[i + 1] & 0x38) == 0x10;
	return does || before[2] == 0xe8;
}

bool cursor_step_by_code(struct cursor *cursor, const struct memory *memory)
{
	struct reel code = { memory, cursor->regs[DWARF_PC], UINT64_MAX, DWARF_PC != 16 };
	struct cursor caller = *cursor;
	bool was_passed[1024] = {};

	for (int i = 0; i < MOST_INSTRUCTIONS && !code.failed; i++) {
		struct instruction it = instruction_read(&code);
		bool *branch = &was_passed[code.at % ARRAY_SIZE(was_passed)];

		if (it.opcode == 0xc3 && !code.failed) {
			uint64_t *pc = &caller.regs[DWARF_PC];

			if (!cursor_read(&caller, caller.regs[DWARF_SP], pc) ||
			    !follows_call(memory, *pc))
				return false;
			caller.regs[DWARF_SP] += sizeof(*pc);
			*cursor = caller;
			return true;
		}
		/* A branch is taken every second time, which leaves a loop. */
		if (it.opcode == 0x70)
			*branch = !*branch;
		if (it.opcode == 0xe9 || (it.opcode == 0x70 && !*branch))
			code.at += it.constant;
		code.failed |= !stack_follow(&caller, &it);
	}
	return false;
}
