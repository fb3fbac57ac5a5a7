#include "stack/image.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <uthash.h>
#include <zlib.h>

#include "stack/budget.h"
#include "stack/file.h"
#include "stack/naming.h"

#define MAX_IMAGES 64
#define MAX_CACHED_BYTES ((size_t)256 << 20)
#define MAX_BUILD_ID 64
#define DESCRIPTION_BITS 10
#define DEBUG_DIRECTORY "/usr/lib/debug/"

struct description {
	uint64_t address;
	struct stack *calls;
};

struct image {
	struct image_key key;
	struct elf_tables file;
	struct elf_tables debug;
	struct elf_tables shared; /* what dwz moved out of several debug files */
	Dwarf *dwarf;
	struct description descriptions[1 << DESCRIPTION_BITS];
	UT_hash_handle hh;
};

static bool debug_file_read(struct elf_tables *tables, int root, const char *path, const void *id,
			    size_t id_size)
{
	for (int own_root = 0; own_root <= 1; own_root++) {
		int fd = own_root ? untrusted_open(AT_FDCWD, path)
				  : untrusted_open_in_root(root, path);

		if (elf_tables_read(tables, fd, ELF_WHOLE) && tables->build_id_size == id_size &&
		    memcmp(tables->build_id, id, id_size) == 0)
			return true;
		elf_tables_free(tables);
	}
	return false;
}

static bool debug_file_find(struct elf_tables *tables, int root, const uint8_t *id, size_t id_size)
{
	char path[64 + 2 * MAX_BUILD_ID] = DEBUG_DIRECTORY ".build-id/";

	if (id_size < 2 || id_size > MAX_BUILD_ID)
		return false;
	for (size_t i = 0; i < id_size; i++)
		text_append(path, sizeof(path), "%02x%s", id[i], i ? "" : "/");
	text_append(path, sizeof(path), ".debug");
	return debug_file_read(tables, root, path, id, id_size);
}

static bool has_checksum(int fd, uint32_t crc)
{
	uint8_t block[65536];
	uint32_t sum = 0;
	ssize_t got = -1;

	for (size_t at = 0;
	     budget_allows(sizeof(block)) && (got = pread(fd, block, sizeof(block), (off_t)at)) > 0;
	     at += got)
		sum = crc32(sum, block, got);
	return !got && sum == crc;
}

/* .gnu_debuglink has a file's name, which is looked for where gdb would, and its checksum. */
static void debug_link_follow(struct image *image, int root, const char *program)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_DIRECTORY, "" } };
	const char *name = image->file.debug_link;

	for (size_t i = 0;
	     name && !strchr(name, '/') && !image->debug.elf && i < ARRAY_SIZE(places); i++) {
		const char *path =
			FORMAT("%s%.*s%s%s", places[i][0], (int)(basename(program) - program),
			       program, places[i][1], name);
		/* Only a process that has exited has no root. */
		int fd = root < 0 ? untrusted_open(AT_FDCWD, path)
				  : untrusted_open_in_root(root, path);

		if (has_checksum(fd, image->file.debug_link_crc))
			elf_tables_read(&image->debug, fd, ELF_WHOLE);
		else if (fd >= 0)
			close(fd);
	}
}

/*
 * False if the DWARF needs a shared file that is missing. It must then go unused, or libdw would
 * open whatever path the traced file names.
 */
static bool image_link_shared(struct image *image, int root)
{
	const char *path;
	const void *id;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(image->dwarf, &path, &id);

	if (size <= 0)
		return size == 0;
	if (!debug_file_find(&image->shared, root, id, size) &&
	    strncmp(path, DEBUG_DIRECTORY, strlen(DEBUG_DIRECTORY)) == 0 && !strstr(path, ".."))
		debug_file_read(&image->shared, root, path, id, size);
	if (!image->shared.dwarf || dwelf_dwarf_gnu_debugaltlink(image->shared.dwarf, &path, &id))
		return false;
	dwarf_setalt(image->dwarf, image->shared.dwarf);
	return true;
}

static void image_read(struct image *image, int fd, int root, const char *path)
{
	if (!elf_tables_read(&image->file, fd,
			     image->key.is_brief ? ELF_WITHOUT_DWARF : ELF_WHOLE) ||
	    image->key.is_brief || image->file.go.lines.size)
		return;
	if (!image->file.dwarf &&
	    !debug_file_find(&image->debug, root, image->file.build_id, image->file.build_id_size))
		debug_link_follow(image, root, path);
	image->dwarf = image->file.dwarf ?: image->debug.dwarf;
	if (image->dwarf && !image_link_shared(image, root))
		image->dwarf = NULL;
}

static size_t image_bytes(const struct image *image)
{
	return image->file.bytes + image->debug.bytes + image->shared.bytes;
}

static void images_evict(struct images *images)
{
	struct image *image = images->table;

	HASH_DEL(images->table, image);
	images->bytes -= image_bytes(image);
	for (size_t i = 0; i < ARRAY_SIZE(image->descriptions); i++)
		free(image->descriptions[i].calls);
	elf_tables_free(&image->file);
	elf_tables_free(&image->debug);
	elf_tables_free(&image->shared);
	free(image);
}

void images_clear(struct images *images)
{
	while (images->table)
		images_evict(images);
}

struct image *images_find(struct images *images, const struct image_key *key)
{
	struct image *image;

	HASH_FIND(hh, images->table, key, sizeof(*key), image);
	if (image) {
		HASH_DEL(images->table, image);
		HASH_ADD(hh, images->table, key, sizeof(*key), image);
	}
	return image;
}

struct image *images_load(struct images *images, int fd, int root, const char *path,
			  struct image_key *key)
{
	struct stat status = { 0 };
	struct image *image;

	fstat(fd, &status);
	*key = (struct image_key){
		.is_brief = key->is_brief,
		.device = status.st_dev,
		.inode = status.st_ino,
		.size = status.st_size,
		.changed_ns = status.st_ctim.tv_sec * UINT64_C(1000000000) + status.st_ctim.tv_nsec,
	};
	image = images_find(images, key);
	if (image) {
		close(fd);
		return image;
	}
	while (images->table &&
	       (HASH_COUNT(images->table) >= MAX_IMAGES || images->bytes > MAX_CACHED_BYTES))
		images_evict(images);

	image = xalloc(sizeof(*image));
	image->key = *key;
	budget_begin_file();
	image_read(image, fd, root, path);
	budget_end_file();
	images->bytes += image_bytes(image);
	HASH_ADD(hh, images->table, key, sizeof(*key), image);
	return image;
}

bool image_address(const struct image *image, uint64_t offset, uint64_t *address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image->file.elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
			*address = offset - segment.p_offset + segment.p_vaddr;
			return true;
		}
	}
	return false;
}

Dwarf_Frame *image_rules(const struct image *image, uint64_t address)
{
	Dwarf_Frame *rules;

	if (dwarf_cfi_addrframe(image->file.eh_frame, address, &rules) == 0)
		return rules;
	/* An old Go, and C built without unwind tables, have only .debug_frame. */
	if (dwarf_cfi_addrframe(dwarf_getcfi(image->dwarf), address, &rules) == 0)
		return rules;
	return NULL;
}

bool image_is_unknown_go(const struct image *image)
{
	return image->file.is_go && !image->key.is_brief && !image->file.go.lines.size &&
	       !image->dwarf;
}

int64_t image_go_frame_size(const struct image *image, uint64_t address)
{
	return go_frame_size(&image->file.go, address);
}

const struct stack *image_describe(struct image *image, uint64_t address)
{
	uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);
	struct description *slot = &image->descriptions[hash >> (64 - DESCRIPTION_BITS)];

	if (!slot->calls || slot->address != address) {
		free(slot->calls);
		slot->calls = go_describe(&image->file.go, address)
				      ?: names_describe(image->debug.symbols ? &image->debug
									     : &image->file,
							image->dwarf, address);
		/* What was cut short is not kept. */
		slot->address = budget_allows(1) ? address : 0;
	}
	return slot->calls;
}
