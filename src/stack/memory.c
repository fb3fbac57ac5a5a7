#include "stack/memory.h"

#include <sys/uio.h>

#include "stack/budget.h"

uint8_t reel_byte(struct reel *reel)
{
	uint8_t byte = 0;

	reel->failed = reel->failed || reel->at >= reel->end ||
		       !reel->memory->read(reel->memory, reel->at++, &byte, 1);
	return reel->failed ? 0 : byte;
}

uint64_t reel_varint(struct reel *reel)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = reel_byte(reel);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

static bool remote_read(pid_t pid, uint64_t address, void *out, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	struct iovec here = { out, size }, there = { (void *)address, size };

	return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* Fields are read one by one, and each system call takes the lock of the process's mappings. */
static bool process_read(const struct memory *memory, uint64_t address, void *out, size_t size)
{
	struct process_memory *process = container_of(memory, struct process_memory, memory);
	uint64_t offset = address % MEMORY_BLOCK_BYTES, start = address - offset;
	size_t slot = address / MEMORY_BLOCK_BYTES % MEMORY_BLOCKS;

	if (!budget_allows(1 + size / MEMORY_BLOCK_BYTES) || !start)
		return false;
	if (offset + size > MEMORY_BLOCK_BYTES)
		return remote_read(process->pid, address, out, size);
	if (process->starts[slot] != start)
		process->starts[slot] =
			remote_read(process->pid, start, process->blocks[slot], MEMORY_BLOCK_BYTES)
				? start
				: 0;
	if (process->starts[slot])
		memcpy(out, process->blocks[slot] + offset, size);
	return process->starts[slot];
}

const struct memory *memory_of_process(struct process_memory *process, pid_t pid)
{
	process->memory.read = process_read;
	process->pid = pid;
	memset(process->starts, 0, sizeof(process->starts));
	return &process->memory;
}
