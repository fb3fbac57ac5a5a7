/* Each runtime's reader on made-up memory. The first byte chooses; the rest is an address space. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stack/budget.h"
#include "stack/go/tables.h"
#include "stack/java/vm.h"
#include "stack/node/heap.h"
#include "stack/node/source_map.h"
#include "stack/step.h"
#include "util/util.h"

struct made_up {
	struct memory memory;
	const uint8_t *bytes;
	size_t size;
};

/* A process's memory has such a limit too, but one that would leave few runs a second. */
static int64_t bytes_left;

/* Every address leads somewhere, so that a pointer need not be guessed. */
static bool made_up_read(const struct memory *memory, uint64_t address, void *out, size_t size)
{
	const struct made_up *space = container_of(memory, struct made_up, memory);

	bytes_left -= 8 + (int64_t)size;
	if (address % 251 == 250 || bytes_left < 0)
		return false;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = space->bytes[(address + i) % space->size];
	return true;
}

static bool place_check(struct walk *walk, const struct script_place *place)
{
	(void)walk;
	assert(strlen(place->function) < sizeof(place->function));
	assert(strlen(place->file) < sizeof(place->file));
	return true;
}

static void frames_read(struct script *script, const struct memory *memory)
{
	for (uint64_t at = 0; at < 96; at += sizeof(struct np_script_frame)) {
		struct script_place place = {};
		struct np_script_frame frame = {};

		memory->read(memory, 64 + at, &frame, sizeof(frame));
		script->symbols[1] = memory_word(memory, (frame.code & ~3ULL) + 8);
		script->language->place(script, memory, &frame, &place);
		place_check(NULL, &place);
	}
}

/* The stack is the start of the address space. */
static void stack_walk(const struct script *script, const struct memory *memory)
{
	static struct np_stack_event event = { .call.size = 512 };
	struct cursor cursor;

	memory->read(memory, 0, event.stack, event.call.size);
	event.call.regs[DWARF_FP] = 64;
	event.call.regs[DWARF_PC] = memory_word(memory, 0);
	event.call.regs[DWARF_V8_ROOTS] = memory_word(memory, 8);
	cursor_start(&cursor, &event);
	cursor_step_by_code(&(struct cursor){ .event = &event, .regs[DWARF_PC] = 512 }, memory);
	script->language->walk(script, &(struct walk){ memory, place_check, NULL, -1 }, &cursor);
}

/* No fuzzer would spell out HotSpot's tables of offsets, or V8's versions. */
static void layout_make_up(struct script *script, const struct memory *memory)
{
	static const uint32_t versions[][2] = { { 10, 2 }, { 11, 3 }, { 12, 4 }, { 13, 6 } };
	const uint64_t choice = memory_number(memory, 16, 1);
	const struct made_up version = { { made_up_read },
					 (const void *)versions[choice % ARRAY_SIZE(versions)],
					 sizeof(*versions) };
	char note[SCRIPT_NOTE_SIZE];
	struct vm *vm = script->state;

	if (script->language == &java_language) {
		script->version = 11 + choice % 15;
		for (size_t i = 0; i < VM_MEMBERS; i++) {
			vm->at[i] = memory_number(memory, 128 + i, 1) & ~1U;
			vm->has[i] = memory_number(memory, 128 + i, 1) & 1;
		}
		return;
	}
	script->symbols[V8_MAJOR] = 8;
	script->symbols[V8_MINOR] = 4;
	script->language->identify(script, &version.memory, "", note);
	for (size_t i = 0; i < V8_MAJOR; i++) {
		((struct v8 *)script->state)->values[i] = memory_number(memory, 128 + i, 1);
		script->symbols[i] = choice & 4;
	}
	script->symbols[V8_BYTECODE_SIZES] = choice & 8;
	script->symbol_sizes[V8_BYTECODE_SIZES] = 600;
}

static void script_read(const struct language *language, const char *file,
			const struct memory *memory)
{
	struct script script = { .language = language,
				 .symbols = { 16, 8, strchr(file, '.') ? 0 : 8 },
				 .state = xalloc(language->state_size) };
	char note[SCRIPT_NOTE_SIZE];

	if (!*file)
		layout_make_up(&script, memory);
	if (!*file || language->identify(&script, memory, file, note) == SCRIPT_KNOWN) {
		if (language->place)
			frames_read(&script, memory);
		else
			stack_walk(&script, memory);
	}
	free(script.state);
}

static void go_read(const struct go_tables *go)
{
	for (uint64_t address = go->text; address - go->text < 64; address += 7) {
		go_frame_size(go, address);
		free(go_describe(go, address));
	}
}

/* As the mappings of a source map. */
static void mappings_read(const uint8_t *bytes, size_t size)
{
	struct source_map map = { .json = json_tokener_parse(
					  "{\"sources\": [\"a\", 1], \"names\": [\"b\"]}") };
	struct script_place place = {};

	json_object_object_add(map.json, "mappings",
			       json_object_new_string_len((const char *)bytes, (int)size));
	source_map_apply(&map, (struct spot){ 1, 9 }, (struct spot){}, &place);
	json_object_put(map.json);
}

/* As Go's tables, and as the program that has them. */
static void program_read(const uint8_t *bytes, size_t size)
{
	struct go_tables go = {};
	int fd = memfd_create("program", 0);
	Elf *elf;

	go_read(&(struct go_tables){ { bytes, size }, { bytes, size }, 0 });
	elf_version(EV_CURRENT);
	elf = write(fd, bytes, size) > 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	if (elf && go_tables_read(&go, elf, fd))
		go_read(&go);
	go_tables_free(&go);
	elf_end(elf);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct reader {
		const struct language *language;
		const char *file; /* "" to make up what it would find there */
	} readers[] = {
		{ &python_language, "python3.9" },
		{ &python_language, "libpython3.10.so" },
		{ &python_language, "python" },
		{ &php_language, "php" },
		{ &ruby_language, "ruby" },
		{ &java_language, "java" },
		{ &java_language, "" },
		{ &node_language, "" },
	};
	const struct made_up space = { { made_up_read }, bytes + !!size, size - 1 };
	size_t choice = size ? *bytes % (ARRAY_SIZE(readers) + 1) : 0;

	bytes_left = 300000;
	budget_begin_file();
	mappings_read(bytes, size);
	if (size > 1 && choice == ARRAY_SIZE(readers))
		program_read(space.bytes, space.size);
	else if (size > 1)
		script_read(readers[choice].language, readers[choice].file, &space.memory);
	budget_end_file();
	return 0;
}
