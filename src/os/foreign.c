#include "os/foreign.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <uthash.h>

#include "os/procfs.h"

#define SOCKET_LINK "socket:["

/* Returns a negative errno on failure. */
static int descriptor_copy(pid_t pid, int descriptor)
{
	AUTO_FD process = (int)syscall(SYS_pidfd_open, pid, 0);
	int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);

	return copy < 0 ? -errno : copy;
}

/* The kernel checks access before it looks for the descriptor. */
bool foreign_is_reachable(pid_t pid)
{
	int error = descriptor_copy(pid, -1);
	DIR *descriptors = error == -EBADF ? opendir(FORMAT("/proc/%d/fd", pid)) : NULL;

	if (descriptors)
		return !closedir(descriptors);
	return error == -ESRCH || (error == -EBADF && errno == ENOENT);
}

/* 0 if it is no socket. By the link's text, since stat() could hang on another kind of file. */
static uint64_t inode_of(pid_t pid, int descriptor)
{
	char link[48] = "";

	if (readlink(FORMAT("/proc/%d/fd/%d", pid, descriptor), link, sizeof(link) - 1) < 0 ||
	    !text_starts(link, SOCKET_LINK))
		return 0;
	return strtoull(link + strlen(SOCKET_LINK), NULL, 10);
}

/* Checked before, so as to copy no other file, and after, since the number can be reused. */
int foreign_borrow(pid_t pid, int descriptor, uint64_t inode)
{
	struct stat status;
	int copy;

	if (inode_of(pid, descriptor) != inode)
		return -EBADF;
	copy = net_cgroup_join(pid) ? descriptor_copy(pid, descriptor) : -EACCES;
	if (copy < 0 ||
	    (!fstat(copy, &status) && S_ISSOCK(status.st_mode) && status.st_ino == inode))
		return copy;
	close(copy);
	return -EBADF;
}

int foreign_set_nodelay(pid_t pid, int descriptor, uint64_t inode, int value)
{
	AUTO_FD copy = foreign_borrow(pid, descriptor, inode);
	socklen_t size = sizeof(value);
	int was;

	if (copy < 0)
		return copy;
	if (!getsockopt(copy, IPPROTO_TCP, TCP_NODELAY, &was, &size) && !was == !value)
		return 0;
	return setsockopt(copy, IPPROTO_TCP, TCP_NODELAY, &value, sizeof(value)) ? -errno : 1;
}

struct sought {
	uint64_t inode;
	UT_hash_handle hh;
	uint64_t note[];
};

void search_add(struct socket_search *search, uint64_t inode, const void *note, size_t size)
{
	struct sought *sought;

	HASH_FIND(hh, search->sought, &inode, sizeof(inode), sought);
	if (sought)
		return;
	sought = xalloc(sizeof(*sought) + size);
	sought->inode = inode;
	memcpy(sought->note, note, size);
	HASH_ADD(hh, search->sought, inode, sizeof(inode), sought);
}

void search_in(pid_t pid, void *context)
{
	struct socket_search *search = context;
	AUTO_DIR *descriptors = search->sought ? opendir(FORMAT("/proc/%d/fd", pid)) : NULL;

	for (const struct dirent *entry;
	     descriptors && search->sought && (entry = readdir(descriptors));) {
		int descriptor = (int)strtol(entry->d_name, NULL, 10);
		uint64_t inode = *entry->d_name == '.' ? 0 : inode_of(pid, descriptor);
		struct sought *sought;

		HASH_FIND(hh, search->sought, &inode, sizeof(inode), sought);
		if (sought && search->found(search, pid, descriptor, sought->note)) {
			HASH_DEL(search->sought, sought);
			free(sought);
		}
	}
}

void search_clear(struct socket_search *search)
{
	HASH_DRAIN(search->sought, sought, );
}

/* "0100007F:1B58": the address in words of 32 bits, each as a number in the host's order. */
static struct endpoint endpoint_of(const char *text)
{
	struct endpoint endpoint = { .address = { [10] = 0xff, 0xff } };
	size_t words = MIN(strcspn(text, ":") / 8, 4);

	for (size_t i = 0; i < words; i++) {
		char digits[9] = "";
		uint32_t word = strtoul(memcpy(digits, text + 8 * i, 8), NULL, 16);

		memcpy(endpoint.address + 4 * (4 - words + i), &word, sizeof(word));
	}
	endpoint.port = strtoul(text + 8 * words + 1, NULL, 16);
	return endpoint;
}

void foreign_each_tcp(pid_t pid, void (*visit)(void *context, const struct tcp_entry *entry),
		      void *context)
{
	enum { LOCAL = 1, REMOTE, STATE, INODE = 9 };

	for (int version = 0; version < 2; version++) {
		AUTO_FILE *table =
			fopen(FORMAT("/proc/%d/net/tcp%s", pid, version ? "6" : ""), "re");
		char line[256], *fields[INODE + 1], *rest;

		while (table && fgets(line, sizeof(line), table)) {
			uint64_t inode;

			for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
				fields[i] = strtok_r(i ? NULL : line, " ", &rest);
			inode = fields[INODE] ? strtoull(fields[INODE], NULL, 10) : 0;
			if (inode)
				visit(context,
				      &(struct tcp_entry){ inode, endpoint_of(fields[LOCAL]),
							   endpoint_of(fields[REMOTE]),
							   strtol(fields[STATE], NULL, 16) ==
								   TCP_LISTEN });
		}
	}
}

struct tour {
	struct socket_search seen; /* only as a set of the namespaces' inodes */
	void (*visit)(void *context, const struct tcp_entry *entry);
	void *context;
};

static void namespace_visit(pid_t pid, void *context)
{
	struct tour *tour = context;
	unsigned int count = HASH_COUNT(tour->seen.sought);

	search_add(&tour->seen, procfs_netns(pid), "", 0);
	if (HASH_COUNT(tour->seen.sought) > count)
		foreign_each_tcp(pid, tour->visit, tour->context);
}

void foreign_each_tcp_anywhere(void (*visit)(void *context, const struct tcp_entry *entry),
			       void *context)
{
	struct tour tour = { .visit = visit, .context = context };

	procfs_each_process(namespace_visit, &tour);
	search_clear(&tour.seen);
}

struct listening {
	struct socket_search search;
	uint16_t port;
	unsigned int count;
};

static bool listener_set(struct socket_search *search, pid_t pid, int descriptor, const void *inode)
{
	container_of(search, struct listening, search)->count +=
		foreign_set_nodelay(pid, descriptor, *(const uint64_t *)inode, 1) >= 0;
	return true;
}

static void listener_seek(void *context, const struct tcp_entry *entry)
{
	struct listening *listening = context;

	if (entry->listens && entry->local.port == listening->port)
		search_add(&listening->search, entry->inode, &entry->inode, sizeof(entry->inode));
}

unsigned int foreign_set_listeners(pid_t pid, uint16_t port)
{
	struct listening listening = { { .found = listener_set }, .port = port };

	foreign_each_tcp(pid, listener_seek, &listening);
	search_in(pid, &listening.search);
	search_clear(&listening.search);
	return listening.count;
}
