#include "stack/maps.h"

#include "stack/file.h"

#define MAX_LINES 262144
#define MAX_MAPPINGS 4096
#define LINK(mapping) FORMAT("map_files/%lx-%lx", (mapping)->start, (mapping)->end)

FILE *proc_fopen(int proc, const char *name)
{
	int fd = openat(proc, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : must(fdopen(fd, "r"));
}

static const char *fields_skip(const char *text, int count)
{
	while (count--) {
		text += strcspn(text, " ");
		text += strspn(text, " ");
	}
	return text;
}

/* The fields are numbered as in proc(5). */
bool incarnation_read(struct incarnation *incarnation, int proc)
{
	enum { COMM = 2, START_TIME = 22, START_CODE = 26, START_STACK = 28 };
	char text[1024];
	const char *comm_end = strrchr(file_start(proc, "stat", text, sizeof(text)), ')');

	if (!comm_end)
		return false;
	incarnation->started = strtoull(fields_skip(comm_end, START_TIME - COMM), NULL, 10);
	incarnation->code = strtoull(fields_skip(comm_end, START_CODE - COMM), NULL, 10);
	incarnation->stack = strtoull(fields_skip(comm_end, START_STACK - COMM), NULL, 10);
	return incarnation->code != 0;
}

/* "start-end perms offset device inode path" */
static bool mapping_parse(struct mapping *mapping, char *line)
{
	const char *permissions = fields_skip(line, 1), *path;
	char *end;

	if (strlen(permissions) < 4 || permissions[2] != 'x')
		return false;
	line[strcspn(line, "\n")] = '\0';
	path = fields_skip(line, 5);
	mapping->start = strtoull(line, &end, 16);
	mapping->end = strtoull(end + 1, NULL, 16);
	mapping->offset = strtoull(fields_skip(line, 2), NULL, 16);
	mapping->inode = strtoull(fields_skip(line, 4), NULL, 10);
	mapping->path = path[0] == '/' ? xstrdup(path) : NULL;
	return true;
}

int maps_read(struct maps *maps, int proc)
{
	struct maps fresh = { .read_ns = clock_ns(CLOCK_MONOTONIC) };
	struct mapping *found;
	char *line = NULL;
	size_t size = 0;
	FILE *stream;

	if (!incarnation_read(&fresh.incarnation, proc))
		return -ESRCH;
	stream = proc_fopen(proc, "maps");
	if (!stream)
		return -errno;
	found = xalloc(MAX_MAPPINGS * sizeof(*found));
	for (int i = 0; i < MAX_LINES && fresh.count < MAX_MAPPINGS; i++) {
		if (getline(&line, &size, stream) <= 0)
			break;
		fresh.count += mapping_parse(&found[fresh.count], line);
	}
	if (fresh.count) {
		fresh.mappings = xcopy(found, fresh.count * sizeof(*found));
		maps_clear(maps);
		*maps = fresh;
	}
	free(found);
	free(line);
	fclose(stream);
	return fresh.count ? 0 : -ESRCH;
}

void maps_clear(struct maps *maps)
{
	for (size_t i = 0; i < maps->count; i++)
		free(maps->mappings[i].path);
	free(maps->mappings);
	*maps = (struct maps){ 0 };
}

/* Far cheaper, for us and for the process, than listing all of its mappings again. */
static bool mapping_is_gone(const struct mapping *mapping, int proc)
{
	char path[PATH_MAX];
	ssize_t length = readlinkat(proc, LINK(mapping), path, sizeof(path) - 1);

	if (length < 0)
		return errno == ENOENT;
	path[length] = '\0';
	return strcmp(path, mapping->path) != 0;
}

bool maps_are_stale(const struct maps *maps, int proc)
{
	struct incarnation now;

	if (!incarnation_read(&now, proc))
		return false;
	if (memcmp(&now, &maps->incarnation, sizeof(now)) != 0)
		return true;
	for (size_t i = 0; i < maps->count; i++)
		if (maps->mappings[i].used && mapping_is_gone(&maps->mappings[i], proc))
			return true;
	return false;
}

struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
	for (size_t i = 0; i < maps->count; i++)
		if (address >= maps->mappings[i].start && address < maps->mappings[i].end)
			return &maps->mappings[i];
	return NULL;
}

/* The device is not compared: for overlayfs and btrfs, stat() gives another than the maps do. */
static int keep_if_mapped(const struct mapping *mapping, int fd)
{
	struct stat status;

	if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == mapping->inode))
		return fd;
	close(fd);
	return -1;
}

int mapping_open(const struct mapping *mapping, int proc, int root)
{
	int fd = untrusted_open(proc, LINK(mapping));

	if (fd < 0)
		fd = keep_if_mapped(mapping, untrusted_open_in_root(root, mapping->path));
	/* For a process that has exited, or that is in a chroot. */
	if (fd < 0)
		fd = keep_if_mapped(mapping, untrusted_open(AT_FDCWD, mapping->path));
	return fd;
}
