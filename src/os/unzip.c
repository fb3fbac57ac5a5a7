/* zlib's gzread() would do, but it drops whatever plain data follows a gzip part. */
#include "os/unzip.h"

#include <zlib.h>

#define MAGIC "\x1f\x8b\x08"
#define MAGIC_SIZE 3
#define GZIP_ONLY 16

struct unzip {
	int fd;
	z_stream z;
	bool in_gzip, in_plain, is_binary, is_drained;
	const char *problem;
	uint64_t taken;
	size_t peeked;
	uint8_t ahead[UNZIP_PEEK_SIZE];
	uint8_t input[64 * 1024];
};

struct unzip *unzip_new(int fd)
{
	struct unzip *file = xalloc(sizeof(*file));

	file->fd = fd;
	file->z.next_in = file->input;
	must(inflateInit2(&file->z, MAX_WBITS + GZIP_ONLY) ? NULL : file);
	return file;
}

void unzip_free(struct unzip *file)
{
	inflateEnd(&file->z);
	close(file->fd);
	free(file);
}

static void input_fill(struct unzip *file)
{
	z_stream *z = &file->z;

	while (z->avail_in < MAGIC_SIZE && !file->is_drained) {
		ssize_t count;

		z->next_in = memmove(file->input, z->next_in, z->avail_in);
		count = read(file->fd, file->input + z->avail_in,
			     sizeof(file->input) - z->avail_in);
		if (count < 0 && errno != EINTR)
			file->problem = strerror(errno);
		file->is_drained = !count || file->problem;
		z->avail_in += MAX(count, 0);
		file->taken += MAX(count, 0);
	}
}

/* Each of these two returns false when there is no more. */
static bool gzip_step(struct unzip *file)
{
	int status = inflate(&file->z, Z_NO_FLUSH);

	file->in_gzip = status != Z_STREAM_END;
	file->in_plain = false;
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		file->problem = "the gzip data is damaged; copy the file again";
	return status == Z_OK || status == Z_STREAM_END;
}

static bool plain_step(struct unzip *file)
{
	z_stream *z = &file->z;
	size_t count = MIN(z->avail_in, z->avail_out);
	const uint8_t *next =
		count && !file->is_binary ? memchr(z->next_in + 1, *MAGIC, count - 1) : NULL;

	count = next ? (size_t)(next - z->next_in) : count;
	z->next_out = mempcpy(z->next_out, z->next_in, count);
	z->next_in += count;
	z->avail_in -= count;
	z->avail_out -= count;
	file->in_plain = true;
	return count;
}

size_t unzip_read(struct unzip *file, void *out, size_t size)
{
	size_t known = MIN(size, file->peeked);
	z_stream *z = &file->z;
	bool has_more = !file->problem;

	z->next_out = mempcpy(out, file->ahead, known);
	z->avail_out = size - known;
	file->peeked -= known;
	memmove(file->ahead, file->ahead + known, file->peeked);
	while (z->avail_out && has_more) {
		input_fill(file);
		if (!file->in_gzip && !(file->in_plain && file->is_binary) &&
		    z->avail_in >= MAGIC_SIZE && !memcmp(z->next_in, MAGIC, MAGIC_SIZE))
			file->in_gzip = !inflateReset(z);
		has_more = file->in_gzip ? gzip_step(file) : plain_step(file);
	}
	return size - z->avail_out;
}

size_t unzip_peek(struct unzip *file, uint8_t out[UNZIP_PEEK_SIZE])
{
	file->peeked = unzip_read(file, out, UNZIP_PEEK_SIZE);
	memcpy(file->ahead, out, file->peeked);
	return file->peeked;
}

void unzip_expect_binary(struct unzip *file)
{
	file->is_binary = true;
}

const char *unzip_problem(const struct unzip *file)
{
	return file->problem;
}

bool unzip_is_cut(const struct unzip *file)
{
	return file->in_gzip;
}

uint64_t unzip_position(const struct unzip *file)
{
	return file->taken - file->z.avail_in;
}
