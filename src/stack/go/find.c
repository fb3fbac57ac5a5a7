#include "stack/go/tables.h"

#include <gelf.h>

#include "stack/budget.h"

#define MOST_BYTES (UINT64_C(96) << 20)
#define MOST_FUNCTION_BYTES (UINT64_C(16) << 20)
#define HEADER_BYTES 128
#define MOST_CANDIDATES 8

/* In the runtime's description of the program, in words. Six slices follow the first. */
enum {
	MODULE_HEADER,
	MODULE_NAMES,
	MODULE_LAST_TABLE = 13,
	MODULE_TEXT = 22,
	MODULE_FUNCTIONS = 38, /* in Go 1.18; it is 40 from 1.20, and 43 from 1.27 */
	MODULE_WORDS = 56
};

/* Up to `size` bytes of what is loaded at an address, for free(). */
static struct go_bytes segment_copy(Elf *elf, int fd, uint64_t address, uint64_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		uint64_t skipped = address - segment.p_vaddr;
		uint8_t *data;
		ssize_t got;

		if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz ||
		    !budget_allows(UINT16_MAX))
			continue;
		size = MIN(MIN(size, MOST_BYTES), segment.p_filesz - skipped);
		data = xalloc(size);
		got = pread(fd, data, size, (off_t)(segment.p_offset + skipped));
		return (struct go_bytes){ data, MAX(got, 0) };
	}
	return (struct go_bytes){};
}

/* A linker may leave a position-independent program's pointers to the loader. */
static void pointers_fill(Elf *elf, int fd, uint64_t address, struct go_bytes copy)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
		struct go_bytes table =
			header.sh_type == SHT_RELA
				? segment_copy(elf, fd, header.sh_addr, header.sh_size)
				: (struct go_bytes){};
		const Elf64_Rela *each = (const void *)table.data;

		for (size_t i = 0; i < table.size / sizeof(*each); i++)
			if (!ELF64_R_SYM(each[i].r_info) &&
			    each[i].r_offset - address < copy.size - sizeof(uint64_t))
				memcpy((uint8_t *)copy.data + (each[i].r_offset - address),
				       &each[i].r_addend, sizeof(uint64_t));
		free((void *)table.data);
		if (table.data)
			return;
	}
}

static bool looks_like_module(const uint64_t *words)
{
	for (int slice = MODULE_NAMES; slice <= MODULE_LAST_TABLE; slice += 3)
		if (words[slice] <= words[slice - (slice > MODULE_NAMES ? 3 : 1)] ||
		    !words[slice + 1] || words[slice + 1] != words[slice + 2])
			return false;
	return words[MODULE_NAMES] - words[MODULE_HEADER] <= HEADER_BYTES;
}

static bool module_follow(struct go_tables *go, Elf *elf, int fd, const uint64_t *words)
{
	struct go_tables tried = { .text = words[MODULE_TEXT] };

	tried.lines = segment_copy(elf, fd, words[MODULE_HEADER],
				   words[MODULE_LAST_TABLE] + words[MODULE_LAST_TABLE + 1] -
					   words[MODULE_HEADER]);
	/* The word moves between versions whose tables are alike, so each is held against those. */
	for (int i = MODULE_FUNCTIONS; i < MODULE_WORDS && go_version(tried.lines); i++) {
		tried.functions = segment_copy(elf, fd, words[i], MOST_FUNCTION_BYTES);
		if (tried.functions.size && go_tables_agree(&tried)) {
			*go = tried;
			return true;
		}
		free((void *)tried.functions.data);
	}
	free((void *)tried.lines.data);
	return false;
}

/* No name leads to that description in a stripped program, but it is among the variables. */
bool go_tables_read(struct go_tables *go, Elf *elf, int fd)
{
	int left = MOST_CANDIDATES;
	GElf_Phdr segment;
	bool found = false;

	for (int i = 0; !found && left > 0 && gelf_getphdr(elf, i, &segment); i++) {
		uint64_t address = roundup(segment.p_vaddr, sizeof(uint64_t));
		struct go_bytes copy;
		const uint64_t *words;

		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W))
			continue;
		left--;
		copy = segment_copy(elf, fd, address, segment.p_filesz);
		words = (const void *)copy.data;
		if (copy.size > sizeof(*words))
			pointers_fill(elf, fd, address, copy);
		for (size_t at = 0;
		     !found && left > 0 && at + MODULE_WORDS < copy.size / sizeof(*words); at++)
			found = looks_like_module(words + at) && left-- &&
				module_follow(go, elf, fd, words + at);
		free((void *)copy.data);
	}
	return found;
}

void go_tables_free(struct go_tables *go)
{
	free((void *)go->lines.data);
	free((void *)go->functions.data);
	*go = (struct go_tables){};
}
