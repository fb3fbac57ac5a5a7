/* Another process's memory, or made-up memory. It is hostile, and changes while it is read. */
#pragma once

#include "util/util.h"

#define MEMORY_BLOCK_BYTES 256
#define MEMORY_BLOCKS 128

struct memory {
	bool (*read)(const struct memory *memory, uint64_t address, void *out, size_t size);
};

/* 0 if it can't be read, here and in the next two. */
static inline uint64_t memory_number(const struct memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return memory->read(memory, address, &number, size) ? number : 0;
}

static inline uint64_t memory_word(const struct memory *memory, uint64_t address)
{
	return memory_number(memory, address, sizeof(uint64_t));
}

static inline int32_t memory_int(const struct memory *memory, uint64_t address)
{
	return (int32_t)memory_number(memory, address, sizeof(int32_t));
}

/* Reads a table from `at` to `end`. Past that, or at an unreadable byte, it fails for good. */
struct reel {
	const struct memory *memory;
	uint64_t at, end;
	bool failed;
};

uint8_t reel_byte(struct reel *reel);

/* Seven bits to a byte, least first. */
uint64_t reel_varint(struct reel *reel);

static inline int64_t zigzag(uint64_t value)
{
	return (int64_t)((value >> 1) ^ -(value & 1));
}

/* For one stack: what it has read, it keeps. Past the budget, each read fails. */
struct process_memory {
	struct memory memory;
	pid_t pid;
	uint64_t starts[MEMORY_BLOCKS];
	uint8_t blocks[MEMORY_BLOCKS][MEMORY_BLOCK_BYTES];
};

/* This neither stops the process nor tells it. Returns the member. */
const struct memory *memory_of_process(struct process_memory *process, pid_t pid);
