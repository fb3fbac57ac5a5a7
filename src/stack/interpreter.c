#include "stack/interpreter.h"

#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "stack/file.h"
#include "util/text.h"
#include "util/util.h"

#define PATH_SHOWN 120

static const struct language *const languages[] = { &python_language, &php_language };

struct process_memory {
	struct memory memory;
	pid_t pid;
};

/* This neither stops the process nor tells it. */
static bool process_read(const struct memory *memory, uint64_t address, void *out, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	struct iovec here = { out, size }, there = { (void *)address, size };

	return process_vm_readv(container_of(memory, struct process_memory, memory)->pid, &here, 1,
				&there, 1, 0) == (ssize_t)size;
}

bool interpreter_is_named(const char *name)
{
	if (!strncmp(name, "lib", strlen("lib")))
		name += strlen("lib");
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
		if (!strncmp(name, languages[i]->name, strlen(languages[i]->name)))
			return true;
	return false;
}

/* Returns whether the file defines the language's first symbol. */
static bool symbols_find(struct script *script, const struct elf_tables *tables, uint64_t bias)
{
	Elf_Data *data = elf_getdata(tables->symbols, NULL);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(tables->symbols, &header))
		return false;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx
					   ? elf_strptr(tables->elf, header.sh_link, symbol.st_name)
					   : NULL;

		for (int j = 0; name && j < SCRIPT_SYMBOLS && script->language->symbols[j]; j++)
			if (!strcmp(name, script->language->symbols[j]))
				script->symbols[j] = bias + symbol.st_value;
	}
	return script->symbols[0];
}

static void file_examine(struct interpreter *interpreter, const struct memory *memory,
			 const struct mapping *mapping, int fd)
{
	struct script *script = &interpreter->script;
	struct elf_tables tables;
	uint64_t bias;

	if (!elf_tables_read(&tables, fd, ELF_EXPORTED))
		return;
	bias = mapping->start - elf_mapped_address(&tables, mapping->offset);
	for (size_t i = 0; i < ARRAY_SIZE(languages) && !interpreter->status; i++) {
		enum script_status status = SCRIPT_STARTING;

		*script = (struct script){ .language = languages[i] };
		if (symbols_find(script, &tables, bias))
			status = languages[i]->identify(script, memory, basename(mapping->path),
							interpreter->note);
		if (status != SCRIPT_STARTING)
			interpreter->status =
				status == SCRIPT_KNOWN ? INTERPRETER_KNOWN : INTERPRETER_UNKNOWN;
	}
	elf_tables_free(&tables);
}

/* The program itself comes first, and may have the interpreter linked in under any name. */
void interpreter_find(struct interpreter *interpreter, pid_t pid, const struct maps *maps, int proc,
		      int root)
{
	struct process_memory process = { { process_read }, pid };
	const struct mapping *program = maps_find(maps, maps->incarnation.code);

	*interpreter = (struct interpreter){};
	for (size_t i = 0; i < maps->count && !interpreter->status; i++) {
		const struct mapping *mapping = &maps->mappings[i];

		if (mapping->path &&
		    (mapping == program || !i || interpreter_is_named(basename(mapping->path))))
			file_examine(interpreter, &process.memory, mapping,
				     mapping_open(mapping, proc, root));
	}
}

static const char *path_shorten(const char *path)
{
	static const char *const folders[] = { "/site-packages/", "/dist-packages/",
					       "/vendor/",	  "/share/php/",
					       "/lib/python3.",	  "/lib64/python3." };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		const char *found = strstr(path, folders[i]);

		if (found)
			return found + 1 +
			       (strncmp(found, "/lib", 4) ? 0 : strcspn(found + 1, "/") + 1);
	}
	return basename(path);
}

enum place_status interpreter_place(const struct interpreter *interpreter, pid_t pid,
				    const struct np_script_frame *frame, struct script_place *place)
{
	const struct script *script = &interpreter->script;
	struct process_memory process = { { process_read }, pid };
	struct script_place raw = {};
	enum place_status status = script->language->place(script, &process.memory, frame, &raw);

	text_from_bytes(raw.function, SIZE_MAX, place->function, sizeof(place->function));
	text_from_bytes(path_shorten(raw.file), SIZE_MAX, place->file, PATH_SHOWN);
	place->line = raw.line;
	return status;
}
