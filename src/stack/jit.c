#include "stack/jit.h"

#include "stack/file.h"
#include "stack/maps.h"

#define MAX_ADDRESSES 128
#define MAX_SCAN_BYTES (16 << 20) /* from the end, where the newest code is */
#define JIT_NAME_SIZE 160
#define CHEAP_SCAN_BYTES (256 << 10)
#define REST_PER_SCAN 20 /* scanning a large map takes at most a twentieth of the time */

struct jit_name {
	uint64_t address;
	char text[JIT_NAME_SIZE];
};

struct jit_names {
	ino_t inode;
	off_t scanned;
	bool has_new_address;
	uint64_t next_scan_ns;
	size_t count;
	struct jit_name entries[MAX_ADDRESSES];
};

struct jit_names *jit_names_new(void)
{
	return xalloc(sizeof(struct jit_names));
}

static const struct jit_name *entry_find(const struct jit_names *names, uint64_t address)
{
	for (size_t i = 0; i < names->count; i++)
		if (names->entries[i].address == address)
			return &names->entries[i];
	return NULL;
}

const char *jit_names_find(const struct jit_names *names, uint64_t address)
{
	const struct jit_name *entry = entry_find(names, address);

	return entry && entry->text[0] ? entry->text : NULL;
}

/* The runtime names the file with the PID that it sees, the last on the NStgid line. */
static FILE *map_open(int proc, int root, struct stat *file)
{
	AUTO_FILE *status = proc_fopen(proc, "status");
	unsigned long pid = 0, owner = 0;
	char line[512];
	int fd;

	if (!status)
		return NULL;
	while (fgets(line, sizeof(line), status)) {
		const char *last = strrchr(line, '\t');

		if (last && (strncmp(line, "Tgid:", 5) == 0 || strncmp(line, "NStgid:", 7) == 0))
			pid = strtoul(last, NULL, 10);
		if (last && strncmp(line, "Uid:", 4) == 0)
			owner = strtoul(last, NULL, 10);
	}
	fd = untrusted_open_in_root(root, FORMAT("/tmp/perf-%lu.map", pid));
	/* Anyone can write to /tmp. */
	if (fstat(fd, file) == 0 && (file->st_uid == owner || file->st_uid == 0))
		return must(fdopen(fd, "r"));
	close_fd(&fd);
	return NULL;
}

/* "START SIZE name", in hexadecimal. A later line replaces an earlier one, as its code did. */
static void line_apply(struct jit_names *names, const char *line)
{
	char *size_text, *name, *method;
	uint64_t start = strtoull(line, &size_text, 16);
	uint64_t size = strtoull(size_text, &name, 16);
	size_t length;

	if (*size_text != ' ' || *name++ != ' ')
		return;
	length = strcspn(name, "\r\n");
	/* .NET has "void [Assembly] Class::Method(arguments)[Tier]", and the tier changes. */
	if (strstr(name, "] ") && (method = strstr(name, "::"))) {
		for (length = strcspn(method, "(\r\n"); method > name && method[-1] != ' ';
		     method--)
			length++;
		name = method;
	}
	for (size_t i = 0; i < names->count; i++) {
		struct jit_name *entry = &names->entries[i];

		if (entry->address - start < size)
			text_from_bytes(name, length, entry->text, sizeof(entry->text));
	}
}

/* Leaves a last line that is still being written for the next scan. */
static void map_scan(struct jit_names *names, FILE *map, off_t size)
{
	bool mid_line = size - names->scanned > MAX_SCAN_BYTES;
	off_t at = mid_line ? size - MAX_SCAN_BYTES : names->scanned;
	char line[512];
	size_t length = 0;
	int byte;

	if (fseeko(map, at, SEEK_SET))
		return;
	while (at++ < size && (byte = getc_unlocked(map)) != EOF) {
		if (byte != '\n') {
			if (length < sizeof(line) - 1)
				line[length++] = (char)byte;
			continue;
		}
		line[length] = '\0';
		if (!mid_line)
			line_apply(names, line);
		mid_line = false;
		length = 0;
		names->scanned = at;
	}
}

static void addresses_add(struct jit_names *names, const uint64_t *addresses, size_t count)
{
	if (names->count + count > MAX_ADDRESSES)
		names->count = 0;
	for (size_t i = 0; i < count && names->count < MAX_ADDRESSES; i++) {
		if (entry_find(names, addresses[i]))
			continue;
		names->entries[names->count++] = (struct jit_name){ .address = addresses[i] };
		names->has_new_address = true;
	}
}

void jit_names_update(struct jit_names *names, int proc, int root, const uint64_t *addresses,
		      size_t count)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct stat file;
	AUTO_FILE *map = NULL;
	bool costly;

	addresses_add(names, addresses, count);
	map = began_ns < names->next_scan_ns ? NULL : map_open(proc, root, &file);
	if (!map)
		return;
	if (names->has_new_address || file.st_ino != names->inode || file.st_size < names->scanned)
		names->scanned = 0;
	names->has_new_address = false;
	names->inode = file.st_ino;
	costly = file.st_size - names->scanned > CHEAP_SCAN_BYTES;
	map_scan(names, map, file.st_size);
	if (costly)
		names->next_scan_ns =
			began_ns + (clock_ns(CLOCK_MONOTONIC) - began_ns) * REST_PER_SCAN;
}
