/* Executables and libraries, each read once however many processes map it. */
#pragma once

#include <elfutils/libdw.h>

#include "util/util.h"

/* Changes when the file is rewritten, or its inode is reused. */
struct image_key {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t changed_ns;
	uint64_t is_brief; /* read without DWARF */
};

struct image;

struct images {
	struct image *table; /* least recently used first */
	size_t bytes;
};

struct image *images_find(struct images *images, const struct image_key *key);

/*
 * Closes `fd` and fills in `key` but for `is_brief`. Separate debug files are looked for under
 * `root`, then under our own. An image stays valid until the next images_load(); one that is not
 * ELF has no tables.
 */
struct image *images_load(struct images *images, int fd, int root, const char *path,
			  struct image_key *key);
void images_clear(struct images *images);

/* Turns an offset in the file into the address that its tables use. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *address);

/* The unwinding rules at an address, for free(); or NULL. */
Dwarf_Frame *image_rules(const struct image *image, uint64_t address);

/* A Go program whose tables could not be read, and that has no DWARF either. */
bool image_is_unknown_go(const struct image *image);

/* As go_frame_size(). */
int64_t image_go_frame_size(const struct image *image, uint64_t address);

/* What names_describe() says of an address. Lasts until the next call. */
const struct stack *image_describe(struct image *image, uint64_t address);
