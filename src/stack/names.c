
#include <dwarf.h>
#include <gelf.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "stack/budget.h"
#include "stack/file.h"
#include "stack/naming.h"

#define MAX_SYMBOL 4096
#define MAX_NESTING 64

struct position {
	const char *file;
	Dwarf_Word line;
};

/* The functions whose code holds an address, outermost first. */
struct calls {
	uint64_t address;
	size_t count;
	Dwarf_Die functions[MOST_INLINED];
};

/* Of several names for one function, a program calls the public one: write, not __libc_write. */
static size_t symbol_obscurity(const GElf_Sym *symbol, const char *name)
{
	return strspn(name, "_") * 2 + (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
}

static const char *symbol_find(const struct elf_tables *tables, uint64_t address)
{
	Elf_Data *data = elf_getdata(tables->symbols, NULL);
	size_t least = SIZE_MAX;
	const char *best = NULL;
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(tables->symbols, &header))
		return NULL;
	for (int i = 0; budget_allows(1) && gelf_getsym(data, i, &symbol); i++) {
		const char *name;

		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
		    address - symbol.st_value >= symbol.st_size)
			continue;
		name = elf_strptr(tables->elf, header.sh_link, symbol.st_name);
		if (name && *name && symbol_obscurity(&symbol, name) < least) {
			least = symbol_obscurity(&symbol, name);
			best = name;
		}
	}
	return best;
}

static bool unit_find(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
	Dwarf_CU *next = NULL;

	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	/* Clang and Go write no index of addresses. */
	while (budget_allows(1) && dwarf_get_units(dwarf, next, &next, NULL, NULL, unit, NULL) == 0)
		if (dwarf_haspc(unit, address) > 0)
			return true;
	return false;
}

/*
 * dwarf_getscopes() is no use here: past an inlined call it gives the scopes of the definition,
 * not the callers. Namespaces and classes have no addresses, but their functions do.
 */
static void calls_find(struct calls *calls, Dwarf_Die *unit)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = 0, floor = 0;

	if (dwarf_child(unit, &path[0]))
		return;
	while (calls->count < MOST_INLINED && budget_allows(1)) {
		Dwarf_Die *entry = &path[depth];
		int tag = dwarf_tag(entry);
		bool holds = dwarf_haspc(entry, calls->address) > 0;
		bool groups = tag == DW_TAG_namespace || tag == DW_TAG_module ||
			      tag == DW_TAG_structure_type || tag == DW_TAG_class_type;

		if (holds && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine))
			calls->functions[calls->count++] = *entry;
		if (holds)
			floor = depth + 1;
		if ((holds || groups) && depth + 1 < MAX_NESTING &&
		    dwarf_child(entry, &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (depth >= floor && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
		if (depth < floor)
			return;
	}
}

static struct position position_of_address(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;

	if (!row || dwarf_lineno(row, &line))
		return (struct position){ 0 };
	return (struct position){ dwarf_linesrc(row, NULL, NULL), line };
}

static struct position position_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	struct position position = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &position.line) ==
		    0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		position.file = dwarf_filesrc(files, file, NULL, NULL);
	return position;
}

/*
 * Without a symbol's version. `folder` is the one that the compiler ran in. Only the whole path
 * tells whose a file is: Rust's own are given from the top of its tree.
 */
static void frame_add(struct naming *naming, const char *folder, const char *function,
		      struct position position, bool inlined)
{
	const char *name = function ?: "??",
		   *file = position.file && position.line ? position.file : "";
	bool is_whole = !*file || *file == '/' || !folder || *folder != '/';

	naming_add(naming, name, strcspn(name, "@"),
		   is_whole ? file : FORMAT("%s/%s", folder, file), position.line, inlined);
}

struct demangled {
	jmp_buf full;
	char text[FUNCTION_SIZE];
};

/* A short symbol can stand for an enormous name, and the library has no other way to stop. */
static void demangled_add(const char *piece, size_t length, void *context)
{
	struct demangled *name = context;

	text_append(name->text, sizeof(name->text), "%.*s", (int)length, piece);
	if (strlen(name->text) >= sizeof(name->text) - 4)
		longjmp(name->full, 1);
}

static const char *demangle(const char *symbol, struct demangled *name)
{
	if (strlen(symbol) > MAX_SYMBOL)
		return NULL;
	if (setjmp(name->full))
		return name->text;
	*name->text = '\0';
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, demangled_add, name))
		return name->text;
	*name->text = '\0';
	return cplus_demangle_v3_callback(symbol, DMGL_RET_DROP, demangled_add, name) ? name->text
										      : NULL;
}

/* DWARF has glibc's internal aliases. */
static const char *name_choose(const char *in_dwarf, const char *symbol)
{
	if (!in_dwarf || !symbol)
		return in_dwarf ? in_dwarf : symbol;
	return strspn(symbol, "_") < strspn(in_dwarf, "_") ? symbol : in_dwarf;
}

struct stack *names_describe(const struct elf_tables *tables, Dwarf *dwarf, uint64_t address)
{
	const char *symbol = symbol_find(tables, address);
	struct calls calls = { .address = address };
	struct naming naming = {};
	struct position position = { 0 };
	struct demangled demangled;
	const char *name, *folder = NULL;
	Dwarf_Die unit;

	if (dwarf && unit_find(dwarf, address, &unit)) {
		folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &(Dwarf_Attribute){}));
		position = position_of_address(&unit, address);
		calls_find(&calls, &unit);
	}
	for (size_t i = calls.count; i > 1; i--) {
		frame_add(&naming, folder, dwarf_diename(&calls.functions[i - 1]), position, true);
		position = position_of_call(&unit, &calls.functions[i - 1]);
	}
	name = symbol ? demangle(symbol, &demangled) : NULL;
	if (!name)
		name = name_choose(calls.count ? dwarf_diename(&calls.functions[0]) : NULL, symbol);
	if (name || position.file)
		frame_add(&naming, folder, name, position, false);
	return stack_copy(&(struct stack){ .count = naming.count, .frames = naming.frames });
}
