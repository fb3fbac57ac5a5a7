#include "fix/sweep.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/procfs.h"
#include "util/util.h"

struct sweeping {
	const struct rules *rules;
	void (*visit)(void *context, const struct swept *swept);
	void *context;
	struct socket_search search; /* for those on a rule's port */
	void *namespaces;	     /* a tree of the inodes of those that have been listed */
	struct process process;
};

static void on_entry(void *context, const struct tcp_entry *entry)
{
	struct sweeping *sweeping = context;

	for (size_t i = 0; i < sweeping->rules->count; i++) {
		uint16_t port = sweeping->rules->each[i].selects.ports[0];

		if (entry->local.port == port || entry->remote.port == port)
			search_add(&sweeping->search, entry->inode, entry, sizeof(*entry));
	}
}

static const struct rule *rule_of(const struct sweeping *sweeping, const struct tcp_entry *entry)
{
	const struct endpoint *remote = entry->listens ? NULL : &entry->remote;
	const char *comm = sweeping->process.comm;

	for (size_t i = 0; i < sweeping->rules->count; i++) {
		const struct rule *rule = &sweeping->rules->each[i];

		if (rule_matches(rule, comm, ROLE_SERVER, entry->local.port, remote) ||
		    rule_matches(rule, comm, ROLE_CLIENT, entry->remote.port, remote))
			return rule;
	}
	return NULL;
}

static bool on_socket(struct socket_search *search, pid_t pid, int descriptor, const void *entry)
{
	struct sweeping *sweeping = container_of(search, struct sweeping, search);
	struct swept swept = { rule_of(sweeping, entry), entry, sweeping->process, .copy = -EBADF };

	if (swept.rule)
		swept.copy = foreign_borrow(pid, descriptor, swept.socket->inode);
	if (swept.copy == -EBADF || swept.copy == -ESRCH)
		return false;
	sweeping->visit(sweeping->context, &swept);
	if (swept.copy >= 0)
		close(swept.copy);
	return true;
}

static int inode_compare(const void *one, const void *other)
{
	return (one > other) - (one < other);
}

static void inode_keep(void *inode)
{
	(void)inode;
}

static void on_process(pid_t pid, void *context)
{
	struct sweeping *sweeping = context;
	struct procfs_status status;
	bool is_named = false;
	struct stat namespace;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	if (!procfs_status(pid, &status) || stat(path, &namespace))
		return;
	for (size_t i = 0; i < sweeping->rules->count; i++)
		is_named |= selection_has_comm(&sweeping->rules->each[i].selects, status.comm);
	if (!is_named)
		return;
	if (!tfind((void *)namespace.st_ino, &sweeping->namespaces, inode_compare))
		foreign_each_tcp(pid, on_entry, sweeping);
	must(tsearch((void *)namespace.st_ino, &sweeping->namespaces, inode_compare));
	sweeping->process.pid = pid;
	memcpy(sweeping->process.comm, status.comm, sizeof(status.comm));
	search_in(pid, &sweeping->search);
}

void sweep(const struct rules *rules, void (*visit)(void *context, const struct swept *swept),
	   void *context)
{
	struct sweeping sweeping = { rules, visit, context, .search.found = on_socket };

	procfs_each_process(on_process, &sweeping);
	search_clear(&sweeping.search);
	tdestroy(sweeping.namespaces, inode_keep);
}
