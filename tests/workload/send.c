/* Every way to send. The argument is a size, or several for writev, and for sendmsg any flags. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "workload.h"

#define MAX_PIECES 16

static char zeros[MAX_WRITE];

static size_t size_parse(const char *text, char **rest)
{
	size_t size = strtoul(text, rest, 10);

	if (size > MAX_WRITE)
		errx(2, "a write takes at most %d bytes", MAX_WRITE);
	return size;
}

ssize_t send_write(int fd, const char *argument)
{
	return write(fd, zeros, size_parse(argument, NULL));
}

ssize_t send_writev(int fd, const char *argument)
{
	struct iovec pieces[MAX_PIECES];
	char *rest = (char *)argument;
	int count = 0;

	while (*rest && count < MAX_PIECES)
		pieces[count++] = (struct iovec){ zeros, size_parse(rest, &rest) };
	return writev(fd, pieces, count);
}

ssize_t send_sendmsg(int fd, const char *argument)
{
	struct iovec piece = { zeros, size_parse(argument, NULL) };
	int flags = (strstr(argument, "more") ? MSG_MORE : 0) |
		    (strstr(argument, "eor") ? MSG_EOR : 0) |
		    (strstr(argument, "oob") ? MSG_OOB : 0);

	return sendmsg(fd, &(struct msghdr){ .msg_iov = &piece, .msg_iovlen = 1 }, flags);
}

ssize_t send_sendfile(int fd, const char *argument)
{
	static int file;
	off_t offset = 0;

	if (!file && ((file = memfd_create("zeros", 0)) < 0 || ftruncate(file, MAX_WRITE)))
		err(1, "memfd");
	return sendfile(fd, file, &offset, size_parse(argument, NULL));
}

ssize_t send_splice(int fd, const char *argument)
{
	size_t size = size_parse(argument, NULL);
	static int ends[2];

	if (!ends[0] && pipe2(ends, O_NONBLOCK))
		err(1, "pipe");
	if (write(ends[1], zeros, size) != (ssize_t)size)
		errx(1, "%zu bytes don't fit a pipe", size);
	return splice(ends[0], NULL, fd, NULL, size, 0);
}

/* A ring of one entry. Debian has liburing for no cross compiler, and this is all that we need. */
struct ring {
	int fd;
	struct io_uring_params params;
	char *queues;
	struct io_uring_sqe *entry;
};

static void *ring_map(const struct ring *ring, size_t size, off_t offset)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, offset);

	if (memory == MAP_FAILED)
		err(1, "io_uring mmap");
	return memory;
}

static void ring_open(struct ring *ring)
{
	ring->fd = (int)syscall(SYS_io_uring_setup, 1, &ring->params);
	if (ring->fd < 0)
		err(1, "io_uring_setup");
	ring->queues = ring_map(ring, 4096, IORING_OFF_SQ_RING);
	ring->entry = ring_map(ring, sizeof(*ring->entry), IORING_OFF_SQES);
}

static uint32_t ring_advance(const struct ring *ring, uint32_t offset)
{
	return __atomic_fetch_add((uint32_t *)(ring->queues + offset), 1, __ATOMIC_SEQ_CST);
}

/* With "async", one of the kernel's worker threads does the sending. */
ssize_t send_uring(int fd, const char *argument)
{
	const struct io_uring_cqe *done;
	static struct ring ring;

	if (!ring.entry)
		ring_open(&ring);
	*ring.entry = (struct io_uring_sqe){ .opcode = IORING_OP_SEND,
					     .flags = strstr(argument, "async") ? IOSQE_ASYNC : 0,
					     .fd = fd,
					     .addr = (uintptr_t)zeros,
					     .len = size_parse(argument, NULL) };
	ring_advance(&ring, ring.params.sq_off.tail);
	if (syscall(SYS_io_uring_enter, ring.fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) < 0)
		return -1;
	done = (const struct io_uring_cqe *)(ring.queues + ring.params.cq_off.cqes);
	done += ring_advance(&ring, ring.params.cq_off.head) % ring.params.cq_entries;
	errno = -done->res;
	return done->res < 0 ? -1 : done->res;
}
