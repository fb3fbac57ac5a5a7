#include "fix/sweep.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

#include "os/procfs.h"
#include "util/util.h"

/* A socket on a rule's port, or with only an inode, a network namespace that has been listed. */
struct candidate {
	struct tcp_entry entry;
	UT_hash_handle hh;
};

struct sweeping {
	const struct rules *rules;
	void (*visit)(void *context, const struct swept *swept);
	void *context;
	struct candidate *sockets, *namespaces;
	struct process process;
};

/* Returns false if it was there already. */
static bool candidate_add(struct candidate **table, const struct tcp_entry *entry)
{
	struct candidate *candidate;

	HASH_FIND(hh, *table, &entry->inode, sizeof(entry->inode), candidate);
	if (candidate)
		return false;
	candidate = xcopy(&(struct candidate){ .entry = *entry }, sizeof(*candidate));
	HASH_ADD(hh, *table, entry.inode, sizeof(entry->inode), candidate);
	return true;
}

static void on_entry(void *context, const struct tcp_entry *entry)
{
	struct sweeping *sweeping = context;

	for (size_t i = 0; i < sweeping->rules->count; i++) {
		uint16_t port = sweeping->rules->each[i].selects.ports[0];

		if (entry->local.port == port || entry->remote.port == port)
			candidate_add(&sweeping->sockets, entry);
	}
}

static const struct np_rule *rule_of(const struct sweeping *sweeping, const struct tcp_entry *entry)
{
	const struct endpoint *remote = entry->listens ? NULL : &entry->remote;
	const char *comm = sweeping->process.comm;

	for (size_t i = 0; i < sweeping->rules->count; i++) {
		const struct np_rule *rule = &sweeping->rules->each[i];

		if (rule_matches(rule, comm, ROLE_SERVER, entry->local.port, remote) ||
		    rule_matches(rule, comm, ROLE_CLIENT, entry->remote.port, remote))
			return rule;
	}
	return NULL;
}

static bool on_socket(void *context, int descriptor, uint64_t inode)
{
	struct sweeping *sweeping = context;
	struct swept swept = { .process = sweeping->process };
	struct candidate *candidate;

	HASH_FIND(hh, sweeping->sockets, &inode, sizeof(inode), candidate);
	swept.rule = candidate ? rule_of(sweeping, &candidate->entry) : NULL;
	if (!swept.rule)
		return true;
	swept.socket = &candidate->entry;
	swept.copy = foreign_borrow((pid_t)swept.process.pid, descriptor, inode);
	if (swept.copy == -EBADF || swept.copy == -ESRCH)
		return true;
	sweeping->visit(sweeping->context, &swept);
	if (swept.copy >= 0)
		close(swept.copy);
	HASH_DEL(sweeping->sockets, candidate);
	free(candidate);
	return true;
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
	if (is_named &&
	    candidate_add(&sweeping->namespaces, &(struct tcp_entry){ .inode = namespace.st_ino }))
		foreign_each_tcp(pid, on_entry, sweeping);
	sweeping->process.pid = pid;
	memcpy(sweeping->process.comm, status.comm, sizeof(status.comm));
	if (is_named && sweeping->sockets)
		foreign_each_socket(pid, on_socket, sweeping);
}

void sweep(const struct rules *rules, void (*visit)(void *context, const struct swept *swept),
	   void *context)
{
	struct sweeping sweeping = { .rules = rules, .visit = visit, .context = context };

	procfs_each_process(on_process, &sweeping);
	HASH_DRAIN(sweeping.sockets, socket, );
	HASH_DRAIN(sweeping.namespaces, namespace, );
}
