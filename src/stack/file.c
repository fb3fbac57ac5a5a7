#include "stack/file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#define MAX_HEADERS 1024
#define MAX_TABLE_BYTES (UINT64_C(128) << 20) /* for DWARF, and again for the other tables */

/* Opening a FIFO or a device blocks or has effects; an O_PATH handle to one does neither. */
static int handle_open(int opened)
{
	AUTO_FD handle = opened;
	struct stat status;

	if (fstat(handle, &status) || !S_ISREG(status.st_mode) || status.st_size <= 0)
		return -1;
	/* O_NONBLOCK: don't wait for the holder of a lease. */
	return open(FORMAT("/proc/self/fd/%d", handle), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int untrusted_open(int directory, const char *path)
{
	return handle_open(openat(directory, path, O_PATH | O_CLOEXEC));
}

int untrusted_open_in_root(int root, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};

	return handle_open((int)syscall(SYS_openat2, root, path, &how, sizeof(how)));
}

/* libelf allocates for every header as soon as it sees the file. */
static bool headers_are_few(int fd)
{
	Elf64_Ehdr header;

	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	       header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
	       header.e_shnum > 0 && header.e_shnum <= MAX_HEADERS && header.e_phnum <= MAX_HEADERS;
}

/* What reading the section would allocate, or just over the limit. */
static uint64_t section_bytes(int fd, const GElf_Shdr *header)
{
	uint64_t bytes = header->sh_type == SHT_NOBITS ? 0 : header->sh_size;
	Elf64_Chdr compressed;

	if ((header->sh_flags & SHF_COMPRESSED) &&
	    pread(fd, &compressed, sizeof(compressed), (off_t)header->sh_offset) ==
		    sizeof(compressed) &&
	    compressed.ch_size > bytes)
		bytes = compressed.ch_size;
	return bytes > MAX_TABLE_BYTES ? MAX_TABLE_BYTES + 1 : bytes;
}

struct survey {
	uint64_t dwarf_bytes;
	uint64_t other_bytes;
	bool has_eh_frame, is_go;
	Elf_Scn *symbols;
	Elf_Scn *exported;
};

static void survey_add(struct survey *survey, Elf_Scn *section, const GElf_Shdr *header,
		       const char *name, uint64_t bytes)
{
	uint32_t type = header->sh_type;

	if (type == SHT_SYMTAB || (type == SHT_DYNSYM && !survey->symbols))
		survey->symbols = section;
	survey->is_go |= !strcmp(name, ".go.buildinfo");
	if (type == SHT_DYNSYM)
		survey->exported = section;
	if (type == SHT_PROGBITS || type == SHT_X86_64_UNWIND)
		survey->has_eh_frame |= strcmp(name, ".eh_frame") == 0;
	if (type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_STRTAB || type == SHT_NOTE ||
	    strstr(name, ".eh_frame"))
		survey->other_bytes += bytes;
	/* The obsolete .zdebug sections don't declare their full size in a header. */
	if (strstr(name, "debug"))
		survey->dwarf_bytes += strstr(name, "zdebug") ? MAX_TABLE_BYTES + 1 : bytes;
}

static bool survey_take(struct survey *survey, Elf *elf, int fd)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) || !gelf_getshdr(elf_getscn(elf, names), &header) ||
	    section_bytes(fd, &header) > MAX_TABLE_BYTES)
		return false;
	while ((section = elf_nextscn(elf, section))) {
		const char *name;

		if (!gelf_getshdr(section, &header))
			return false;
		name = elf_strptr(elf, names, header.sh_name);
		survey_add(survey, section, &header, name ?: "", section_bytes(fd, &header));
	}
	return survey->other_bytes <= MAX_TABLE_BYTES;
}

/* libdw trusts a string to end inside its section. The sections are our copy, so make it true. */
static void dwarf_terminate_strings(Elf *elf)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(elf, names, header.sh_name);
		Elf_Data *data;

		if (!name || strstr(name, "offsets") ||
		    !(strstr(name, "debug_str") || strstr(name, "debug_line_str") ||
		      strstr(name, "debug_info")))
			continue;
		data = elf_getdata(section, NULL);
		if (data && data->d_buf && data->d_size)
			((char *)data->d_buf)[data->d_size - 1] = '\0';
	}
}

static void tables_load(struct elf_tables *tables, const struct survey *survey)
{
	ssize_t id_size = dwelf_elf_gnu_build_id(tables->elf, &tables->build_id);
	GElf_Shdr header;
	GElf_Phdr segment;

	tables->build_id_size = id_size > 0 ? id_size : 0;
	tables->bytes = survey->other_bytes + tables->go.lines.size + tables->go.functions.size;
	/* libelf reads a table when it is first used, which must be before the file is closed. */
	gelf_getphdr(tables->elf, 0, &segment);
	if (survey->symbols && gelf_getshdr(survey->symbols, &header) &&
	    elf_getdata(survey->symbols, NULL) && elf_strptr(tables->elf, header.sh_link, 0))
		tables->symbols = survey->symbols;
	if (survey->has_eh_frame)
		tables->eh_frame = dwarf_getcfi_elf(tables->elf);
	if (survey->dwarf_bytes <= MAX_TABLE_BYTES) {
		tables->debug_link = dwelf_elf_gnu_debuglink(tables->elf, &tables->debug_link_crc);
		tables->dwarf = dwarf_begin_elf(tables->elf, DWARF_C_READ, NULL);
		tables->bytes += survey->dwarf_bytes;
		dwarf_terminate_strings(tables->elf);
	}
	elf_cntl(tables->elf, ELF_C_FDDONE);
}

bool elf_tables_read(struct elf_tables *tables, int fd, enum elf_extent extent)
{
	struct survey survey = { 0 };

	*tables = (struct elf_tables){ 0 };
	if (fd < 0)
		return false;
	elf_version(EV_CURRENT);
	if (headers_are_few(fd))
		tables->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (tables->elf && survey_take(&survey, tables->elf, fd)) {
		tables->is_go = survey.is_go;
		if (extent == ELF_EXPORTED)
			survey = (struct survey){ .symbols = survey.exported ?: survey.symbols };
		else if (extent == ELF_SYMBOLS)
			survey = (struct survey){ .symbols = survey.symbols };
		if (extent != ELF_WHOLE ||
		    (survey.is_go && go_tables_read(&tables->go, tables->elf, fd)))
			survey.dwarf_bytes = UINT64_MAX;
		tables_load(tables, &survey);
	} else {
		elf_tables_free(tables);
	}
	close(fd);
	return tables->elf;
}

/* A mapping starts at a page, which can be before its segment does. */
uint64_t elf_mapped_address(const struct elf_tables *tables, uint64_t offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(tables->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    offset < segment.p_offset + segment.p_filesz)
			return offset - segment.p_offset + segment.p_vaddr;
	return offset;
}

void elf_tables_free(struct elf_tables *tables)
{
	go_tables_free(&tables->go);
	dwarf_cfi_end(tables->eh_frame);
	dwarf_end(tables->dwarf);
	elf_end(tables->elf);
	*tables = (struct elf_tables){ 0 };
}
