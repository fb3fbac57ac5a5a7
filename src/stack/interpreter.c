#include "stack/interpreter.h"

#include "stack/budget.h"
#include "stack/file.h"

static const struct language *const languages[] = { &python_language, &php_language, &ruby_language,
						    &java_language, &node_language };

/* Where a process's files are. */
struct files {
	const struct mapping *mapping;
	int proc, root;
};

bool interpreter_is_named(const char *name)
{
	if (text_starts(name, "lib"))
		name += strlen("lib");
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
		for (size_t j = 0; j < ARRAY_SIZE(languages[i]->files) && languages[i]->files[j];
		     j++)
			if (text_starts(name, languages[i]->files[j]))
				return true;
	return false;
}

/* Finds the first `count` of the language's. */
static void symbols_find(struct script *script, const struct elf_tables *tables, uint64_t bias,
			 int count)
{
	Elf_Data *data = elf_getdata(tables->symbols, NULL);
	const char *const *wanted = script->language->symbols;
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(tables->symbols, &header))
		return;
	for (int i = 0; budget_allows(1) && gelf_getsym(data, i, &symbol); i++) {
		const char *name = GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx
					   ? elf_strptr(tables->elf, header.sh_link, symbol.st_name)
					   : NULL;

		for (int j = 0; name && j < count && wanted[j]; j++) {
			if (!strcmp(name, wanted[j])) {
				script->symbols[j] = bias + symbol.st_value;
				script->symbol_sizes[j] = symbol.st_size;
			}
		}
	}
}

static enum script_status language_identify(struct interpreter *interpreter,
					    const struct memory *memory, const struct files *files,
					    const struct elf_tables *exported, uint64_t bias)
{
	struct script *script = &interpreter->script;
	struct elf_tables all;
	size_t last = 0;

	symbols_find(script, exported, bias, 1);
	if (!script->symbols[0])
		return SCRIPT_STARTING;
	symbols_find(script, exported, bias, SCRIPT_SYMBOLS);
	while (last + 1 < SCRIPT_SYMBOLS && script->language->symbols[last + 1])
		last++;
	if (!script->symbols[last] &&
	    elf_tables_read(&all, mapping_open(files->mapping, files->proc, files->root),
			    ELF_SYMBOLS)) {
		symbols_find(script, &all, bias, SCRIPT_SYMBOLS);
		elf_tables_free(&all);
	}
	script->state = xalloc(script->language->state_size);
	return script->language->identify(script, memory, basename(files->mapping->path),
					  interpreter->note);
}

static void file_examine(struct interpreter *interpreter, const struct memory *memory,
			 const struct files *files)
{
	struct elf_tables tables;
	uint64_t bias;

	if (!elf_tables_read(&tables, mapping_open(files->mapping, files->proc, files->root),
			     ELF_EXPORTED))
		return;
	bias = files->mapping->start - elf_mapped_address(&tables, files->mapping->offset);
	for (size_t i = 0; i < ARRAY_SIZE(languages) && !interpreter->status; i++) {
		enum script_status status;

		interpreter_clear(interpreter);
		interpreter->script.language = languages[i];
		status = language_identify(interpreter, memory, files, &tables, bias);
		if (status != SCRIPT_STARTING)
			interpreter->status =
				status == SCRIPT_KNOWN ? INTERPRETER_KNOWN : INTERPRETER_UNKNOWN;
	}
	elf_tables_free(&tables);
}

/* V8 maps a part of its own code a second time, which says nothing of where its variables are. */
static bool is_first_of_file(const struct maps *maps, const struct mapping *mapping)
{
	for (size_t i = 0; i < maps->count; i++)
		if (maps->mappings[i].path && maps->mappings[i].inode == mapping->inode &&
		    maps->mappings[i].offset < mapping->offset)
			return false;
	return true;
}

/* The program itself may have the runtime linked in under any name. */
void interpreter_find(struct interpreter *interpreter, pid_t pid, const struct maps *maps, int proc,
		      int root)
{
	const struct mapping *program = maps_find(maps, maps->incarnation.code);
	struct process_memory process;

	budget_begin_file();
	for (size_t i = 0; i < maps->count && !interpreter->status && budget_allows(1); i++) {
		const struct mapping *mapping = &maps->mappings[i];

		if (mapping->path &&
		    (mapping == program || !i || interpreter_is_named(basename(mapping->path))) &&
		    is_first_of_file(maps, mapping))
			file_examine(interpreter, memory_of_process(&process, pid),
				     &(struct files){ mapping, proc, root });
	}
	budget_end_file();
}

void interpreter_clear(struct interpreter *interpreter)
{
	free(interpreter->script.state);
	memset(interpreter, 0, sizeof(*interpreter));
}
