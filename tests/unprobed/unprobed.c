/*
 * Some kernels now and then run no tracing program for a packet, and count no skip. This prints the
 * time of each such packet in its network namespace, in nanoseconds.
 *
 *   unprobed OBJECT
 */
#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct bpf_object *object = argc == 2 ? bpf_object__open(argv[1]) : NULL;
	struct sockaddr_ll every = { .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL) };
	int tap = socket(AF_PACKET, SOCK_RAW, 0), filter;
	struct bpf_program *program;
	struct timespec time;
	struct stat netns;
	char byte;

	if (!object || stat("/proc/self/ns/net", &netns) ||
	    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.netns"),
				       &(__u32){ netns.st_ino }, sizeof(__u32)) ||
	    bpf_object__load(object))
		err(1, "load");
	for (program = NULL; (program = bpf_object__next_program(object, program));) {
		if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT &&
		    !bpf_program__attach(program))
			err(1, "attach");
	}
	filter = bpf_program__fd(bpf_object__find_program_by_name(object, "pass_unstamped"));
	ioctl(tap, SIOCGSTAMPNS, &time); /* from now on, packets are stamped */
	if (setsockopt(tap, SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof(filter)) ||
	    bind(tap, (void *)&every, sizeof(every)))
		err(1, "tap");
	warnx("watching");
	while (read(tap, &byte, 1) >= 0 && !ioctl(tap, SIOCGSTAMPNS, &time))
		dprintf(STDOUT_FILENO, "%ld%09ld\n", time.tv_sec, time.tv_nsec);
	err(1, "read");
}
