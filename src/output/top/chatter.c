#include "output/top/chatter.h"

#include <sys/mman.h>

#define KEPT_SIZE 65536 /* a full pipe, so that one read empties it */

static struct {
	bool active;
	int pipe, own;
	int saved[STDERR_FILENO + 1]; /* -1 for a stream that was left alone */
	size_t length;
	bool cut;
	char kept[2 * KEPT_SIZE];
} chatter;

static void point_outputs(int target)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (chatter.saved[fd] >= 0)
			dup2(target, fd);
}

int chatter_divert(void)
{
	int ends[2];

	chatter.own = memfd_create("warnings", MFD_CLOEXEC);
	if (chatter.own < 0 || pipe2(ends, O_CLOEXEC) || !freopen("/dev/null", "r", stdin)) {
		log_error("can't set the standard streams aside: %s", strerror(errno));
		return -1;
	}
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		chatter.saved[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
	point_outputs(ends[1]);
	close(ends[1]);
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	chatter.pipe = ends[0];
	chatter.active = true;
	atexit(chatter_release);
	return chatter.pipe;
}

void chatter_split(void)
{
	point_outputs(chatter.own);
}

bool chatter_drain(void)
{
	ssize_t size = read(chatter.pipe, chatter.kept + chatter.length, KEPT_SIZE);

	if (size <= 0)
		return size < 0;
	chatter.length += size;
	if (chatter.length > KEPT_SIZE) {
		memmove(chatter.kept, chatter.kept + chatter.length - KEPT_SIZE, KEPT_SIZE);
		chatter.length = KEPT_SIZE;
		chatter.cut = true;
	}
	return true;
}

void chatter_release(void)
{
	ssize_t size;

	if (!chatter.active)
		return;
	chatter.active = false;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (chatter.saved[fd] >= 0 && dup2(chatter.saved[fd], fd) >= 0)
			close(chatter.saved[fd]);
	chatter_drain();
	if (chatter.cut)
		log_warning("only the last %d KiB of the command's output follow",
			    KEPT_SIZE / 1024);
	fwrite(chatter.kept, 1, chatter.length, stdout);
	fflush(stdout);
	lseek(chatter.own, 0, SEEK_SET);
	while ((size = read(chatter.own, chatter.kept, sizeof(chatter.kept))) > 0)
		fwrite(chatter.kept, 1, size, stderr);
	close(chatter.own);
	close(chatter.pipe);
}
