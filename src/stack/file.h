/* Opens and reads the files of a traced process, which may have been made to harm a reader. */
#pragma once

#include <elfutils/libdw.h>

#include "stack/go/tables.h"

/* Each returns a descriptor for a regular file, or -1. Neither opens a FIFO or a device. */
int untrusted_open(int directory, const char *path);
/* Links and ".." can't lead out of `root`. */
int untrusted_open_in_root(int root, const char *path);

/*
 * The tables of an ELF file, copied into memory. Mapping the file would let its truncation kill the
 * tracer with SIGBUS, and keeping it open would keep a container's file system busy.
 */
struct elf_tables {
	Elf *elf;
	Dwarf_CFI *eh_frame; /* this and the next two may be NULL */
	Dwarf *dwarf;
	Elf_Scn *symbols;
	bool is_go;
	struct go_tables go; /* with which DWARF is left out */
	const char *debug_link;
	uint32_t debug_link_crc;
	const void *build_id;
	size_t build_id_size;
	size_t bytes;
};

/* How much to read. DWARF can take a second, and what is exported a millisecond. */
enum elf_extent { ELF_EXPORTED, ELF_SYMBOLS, ELF_WITHOUT_DWARF, ELF_WHOLE };

/* Closes `fd`, which may be -1. DWARF past the size limit is left out. */
bool elf_tables_read(struct elf_tables *tables, int fd, enum elf_extent extent);

/* The address that the file's tables give to the start of a mapping of its code. */
uint64_t elf_mapped_address(const struct elf_tables *tables, uint64_t offset);

void elf_tables_free(struct elf_tables *tables);
