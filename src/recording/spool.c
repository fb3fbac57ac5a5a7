#include "recording/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/util.h"

#ifndef SPOOL_TAIL_SIZE
#define SPOOL_TAIL_SIZE ((size_t)4 << 20)
#endif

struct spool {
	int fd;
	const char *folder;
	uint64_t written;
	size_t tail_used;
	uint64_t window_start;
	size_t window_used;
	char tail[SPOOL_TAIL_SIZE]; /* what follows the file */
	char window[SPOOL_PIECE_LIMIT];
};

struct spool *spool_new(void)
{
	struct spool *spool = xalloc(sizeof(*spool));

	spool->fd = -1;
	return spool;
}

void spool_free(struct spool *spool)
{
	if (spool->fd >= 0)
		close(spool->fd);
	free(spool);
}

uint64_t spool_size(const struct spool *spool)
{
	return spool->written + spool->tail_used;
}

static bool fail(const struct spool *spool, int error)
{
	log_error("can't use a temporary file in %s: %s. Set TMPDIR to a folder with room for the "
		  "recordings",
		  spool->folder, strerror(error));
	return false;
}

/* /var/tmp comes first, since /tmp is often memory. */
static const char *choose_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	if (folder && *folder)
		return folder;
	return access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
}

static bool create_file(struct spool *spool)
{
	char path[PATH_MAX];

	spool->folder = choose_folder();
	snprintf(path, sizeof(path), "%s/nagleprobe-XXXXXX", spool->folder);
	spool->fd = mkostemp(path, O_CLOEXEC);
	if (spool->fd < 0)
		return fail(spool, errno);
	unlink(path);
	return true;
}

static bool write_tail(struct spool *spool)
{
	if (spool->fd < 0 && !create_file(spool))
		return false;
	for (size_t done = 0; done < spool->tail_used;) {
		ssize_t size = write(spool->fd, spool->tail + done, spool->tail_used - done);

		if (size < 0)
			return fail(spool, errno);
		done += size;
	}
	spool->written += spool->tail_used;
	spool->tail_used = 0;
	return true;
}

static size_t smaller(uint64_t a, size_t b)
{
	return a < b ? a : b;
}

bool spool_append(struct spool *spool, const void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		if (spool->tail_used == SPOOL_TAIL_SIZE && !write_tail(spool))
			return false;
		part = smaller(size - done, SPOOL_TAIL_SIZE - spool->tail_used);
		memcpy(spool->tail + spool->tail_used, (const char *)bytes + done, part);
		spool->tail_used += part;
	}
	return true;
}

bool spool_read(struct spool *spool, uint64_t offset, void *bytes, size_t size)
{
	char *out = bytes;

	while (size && offset < spool->written) {
		ssize_t part = pread(spool->fd, out, size, (off_t)offset);

		if (part <= 0)
			return fail(spool, part ? errno : EIO);
		out += part;
		offset += part;
		size -= part;
	}
	if (size)
		memcpy(out, spool->tail + (offset - spool->written), size);
	return true;
}

bool spool_read_ahead(struct spool *spool, uint64_t offset, void *bytes, size_t size)
{
	if (offset < spool->window_start ||
	    offset + size > spool->window_start + spool->window_used) {
		spool->window_start = offset;
		spool->window_used = smaller(spool_size(spool) - offset, sizeof(spool->window));
		if (!spool_read(spool, offset, spool->window, spool->window_used))
			return false;
	}
	memcpy(bytes, spool->window + (offset - spool->window_start), size);
	return true;
}
