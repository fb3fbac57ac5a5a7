#include "fix/sweep.h"

#include "os/procfs.h"

struct sweeping {
	struct socket_search search;
	const struct rules *rules;
	swept_fn *visit;
	void *context;
};

static const struct rule *rule_with_port(const struct rules *rules, const struct tcp_entry *entry)
{
	for (const struct rule *rule = rules->each; rule < rules->each + rules->count; rule++)
		if (rule_is_for(rule, ROLE_SERVER, entry->local.port) ||
		    rule_is_for(rule, ROLE_CLIENT, entry->remote.port))
			return rule;
	return NULL;
}

static void on_entry(void *context, const struct tcp_entry *entry)
{
	struct sweeping *sweeping = context;

	if (rule_with_port(sweeping->rules, entry))
		search_add(&sweeping->search, entry->inode, entry, sizeof(*entry));
}

static bool on_socket(struct socket_search *search, pid_t pid, int descriptor, const void *entry)
{
	struct sweeping *sweeping = container_of(search, struct sweeping, search);
	struct swept swept = { rule_with_port(sweeping->rules, entry), entry, .process.pid = pid };
	struct procfs_status status;
	bool is_done;

	if (!procfs_status(pid, &status))
		return false;
	memcpy(swept.process.comm, status.comm, sizeof(status.comm));
	swept.copy = foreign_borrow(pid, descriptor, swept.socket->inode);
	is_done = swept.copy != -EBADF && swept.copy != -ESRCH &&
		  sweeping->visit(sweeping->context, &swept);
	close_fd(&swept.copy);
	return is_done;
}

/* A process can have sockets of a namespace that it is not in, as under PrivateNetwork=yes. */
void sweep(const struct rules *rules, swept_fn *visit, void *context)
{
	struct sweeping sweeping = { { .found = on_socket }, rules, visit, context };

	foreign_each_tcp_anywhere(on_entry, &sweeping);
	procfs_each_process(search_in, &sweeping.search);
	search_clear(&sweeping.search);
}
