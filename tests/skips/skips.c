/*
 * Watches the kernel's own count of the runs that it skipped of nagleprobe's programs, and prints
 * the total whenever it grows. Each is held open between two looks, so its last skips are seen too.
 * Given an argument, it ends when its input does.
 */
#include <linux/bpf.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROGRAMS 256

static struct {
	int fd; /* 0 if the place is free */
	__u32 id;
	__u64 skips;
} held[PROGRAMS];

static int bpf(int command, union bpf_attr *arguments)
{
	return (int)syscall(SYS_bpf, command, arguments, sizeof(*arguments));
}

static struct bpf_prog_info info_of(int fd)
{
	struct bpf_prog_info info = {};

	bpf(BPF_OBJ_GET_INFO_BY_FD,
	    &(union bpf_attr){ .info = { fd, sizeof(info), (__u64)&info } });
	return info;
}

static int program_open(__u32 id)
{
	int fd = bpf(BPF_PROG_GET_FD_BY_ID, &(union bpf_attr){ .prog_id = id });

	return fd < 0 ? 0 : fd;
}

static void programs_add(void)
{
	static union bpf_attr walk;

	for (size_t i = 0; i < PROGRAMS; i++) {
		while (!held[i].fd && !bpf(BPF_PROG_GET_NEXT_ID, &walk)) {
			int fd = program_open(walk.start_id = walk.next_id);

			walk.next_id = 0;
			if (fd && !strncmp(info_of(fd).name, "np_", 3))
				held[i].fd = fd, held[i].id = walk.start_id, held[i].skips = 0;
			else if (fd)
				close(fd);
		}
		if (!held[i].fd)
			return;
	}
}

int main(int argc, char **argv)
{
	struct pollfd input = { .fd = argc > 1 && *argv[1] ? STDIN_FILENO : -1 };

	for (__u64 total = 0; !poll(&input, 1, 250);) {
		programs_add();
		for (size_t i = 0; i < PROGRAMS; i++) {
			__u64 skips = held[i].fd ? info_of(held[i].fd).recursion_misses : 0;

			if (skips > held[i].skips)
				dprintf(STDOUT_FILENO, "%llu\n", total += skips - held[i].skips);
			held[i].skips = skips;
			/* One that nobody else has is gone now. */
			if (held[i].fd && !close(held[i].fd))
				held[i].fd = program_open(held[i].id);
		}
	}
}
