#include "live/census.h"

#include <uthash.h>

#include "os/foreign.h"
#include "os/procfs.h"
#include "record/words.h"
#include "workload/workload.h"

#define MOST_GENERATIONS 256 /* a PID that is reused during the census can make a loop */
#define EACH(row) for (struct row * (row) = rows; (row); (row) = (row)->hh.next)

/* Read once, at the start of a trace for -p, and again at its end for the findings. */
static struct row {
	pid_t pid;
	struct procfs_status status;
	char exe[NAME_SIZE];
	struct workload workload;
	bool is_chosen;
	UT_hash_handle hh;
} * rows;

static void row_add(pid_t pid, void *context UNUSED)
{
	struct row row = { .pid = pid }, *added;

	if (pid == getpid() || !procfs_status(pid, &row.status))
		return;
	procfs_exe(pid, row.exe);
	workload_of_process(pid, &row.workload);
	added = xcopy(&row, sizeof(row));
	HASH_ADD_INT(rows, pid, added);
}

static struct row *row_find(pid_t pid)
{
	struct row *row;

	HASH_FIND_INT(rows, &pid, row);
	return row;
}

static bool descends_from_chosen(const struct row *row)
{
	for (int i = 0; i < MOST_GENERATIONS && (row = row_find(row->status.parent)); i++)
		if (row->is_chosen)
			return true;
	return false;
}

/* The kernel keeps only the start of a long name. */
static bool is_called(const struct row *row, const char *name)
{
	return *name &&
	       (!strncmp(row->status.comm, name, NP_COMM_LEN - 1) || !strcmp(row->exe, name));
}

static bool is_in(const struct row *row, const char *place)
{
	return !strcmp(row->workload.unit, place) ||
	       (strlen(place) >= CONTAINER_ID_LEAST &&
		text_starts(row->workload.container_id, place));
}

static size_t choose(bool (*fits)(const struct row *, const char *), const char *word)
{
	size_t count = 0;

	EACH(row)
		count += row->is_chosen = fits(row, word);
	return count;
}

struct listeners {
	struct socket_search search;
	unsigned long port;
	size_t count;
	bool ports[UINT16_MAX + 1];
};

static void listener_seek(void *context, const struct tcp_entry *entry)
{
	struct listeners *listeners = context;

	listeners->ports[entry->local.port] |= entry->listens;
	if (entry->listens && entry->local.port == listeners->port)
		search_add(&listeners->search, entry->inode, "", 0);
}

/* systemd keeps the listener of a unit that it activates, and has the whole host below it. */
static bool listener_found(struct socket_search *search, pid_t pid, int descriptor UNUSED,
			   const void *note UNUSED)
{
	struct row *row = row_find(pid);

	if (!row->is_chosen && !is_called(row, "systemd")) {
		row->is_chosen = true;
		container_of(search, struct listeners, search)->count++;
	}
	return false;
}

/* In this network namespace, or failing that in those of containers. */
static size_t choose_listeners(const char *port, char others[NEAR_NAMES_SIZE])
{
	static struct listeners listeners;
	char *end;

	listeners =
		(struct listeners){ { .found = listener_found }, .port = strtoul(port, &end, 10) };
	listeners.port *= !*end;
	foreign_each_tcp(getpid(), listener_seek, &listeners);
	if (!listeners.search.sought)
		foreign_each_tcp_anywhere(listener_seek, &listeners);
	EACH(row)
		search_in(row->pid, &listeners.search);
	for (size_t each = 1; each < ARRAY_SIZE(listeners.ports); each++)
		if (listeners.ports[each] && strlen(others) < NEAR_NAMES_SIZE / 2)
			text_append(others, NEAR_NAMES_SIZE, "%s:%zu", *others ? ", " : "", each);
	if (!listeners.count && listeners.search.sought)
		log_error("port %s has a listener, but no process of it can be seen; use sudo, or "
			  "if systemd starts the service on demand, connect once first",
			  port);
	else if (!listeners.count)
		log_error("no process listens on TCP port '%s'%s%s", port,
			  *others ? "; these ports do: " : ", or on any other", others);
	search_clear(&listeners.search);
	return listeners.count;
}

static size_t choose_named(const char *word, char near[NEAR_NAMES_SIZE])
{
	const char *unit = FORMAT("%s.service", word);
	size_t count = choose(is_in, word) ?: choose(is_called, word) ?: choose(is_in, unit);

	if (count)
		return count;
	EACH(row) {
		near_names_add(near, word, row->status.comm);
		near_names_add(near, strchr(word, '.') ? word : unit, row->workload.unit);
	}
	log_error("no process has the name, unit or container '%s'; %s%s", word,
		  *near ? "the nearest are " : "see ps, or give a PID or :PORT", near);
	return 0;
}

bool census_find(const char *word, struct scope *scope)
{
	char text[NEAR_NAMES_SIZE] = "";
	size_t count, first = scope->pid_count;

	procfs_each_process(row_add, NULL);
	count = *word == ':' ? choose_listeners(word + 1, text) : choose_named(word, text);
	EACH(row) {
		if (!count || !row->is_chosen || descends_from_chosen(row))
			continue;
		if (scope->pid_count == SCOPE_PIDS) {
			log_error("-p '%s' is more than %d separate processes; use --comm or "
				  "--cgroup",
				  word, SCOPE_PIDS);
			count = 0;
		} else {
			scope->pids[scope->pid_count++] = row->pid;
		}
	}
	if (count)
		log_note("-p %s is %s (%d)%s", word, row_find(scope->pids[first])->status.comm,
			 scope->pids[first], count > 1 ? FORMAT(" and %zu more", count - 1) : "");
	HASH_DRAIN(rows, row, );
	return count;
}

/* The folder may be given with its mount point, which the process's own path lacks. */
static bool is_in_cgroup(pid_t pid, const char *folder)
{
	AUTO_FILE *lines = fopen(FORMAT("/proc/%d/cgroup", pid), "re");
	char line[PATH_MAX], *path, *end;
	bool is_in = false;

	while (lines && !is_in && fgets(line, sizeof(line), lines) && (path = strchr(line, '/')))
		for (end = strchrnul(path, '\n'); end > path + 1 && !is_in;
		     end = strrchr(path, '/')) {
			const char *found;

			*end = '\0';
			found = strstr(folder, path + 1);
			is_in = found && strlen(found) <= strlen(path);
		}
	return is_in;
}

bool census_has(const struct scope *scope, pid_t pid)
{
	bool is_below = !scope->pid_count;
	struct procfs_status status;
	struct stat netns;

	if (!procfs_status(pid, &status) || !selection_has_comm(&scope->selects, status.comm) ||
	    (scope->cgroup && !is_in_cgroup(pid, scope->cgroup)) ||
	    (scope->netns && (stat(scope->netns, &netns) || netns.st_ino != procfs_netns(pid))))
		return false;
	for (int i = 0; i < MOST_GENERATIONS && !is_below && procfs_status(pid, &status); i++) {
		for (size_t j = 0; j < scope->pid_count; j++)
			is_below |= scope->pids[j] == pid;
		pid = status.parent;
	}
	return is_below;
}

static bool is_above(const struct row *above, const struct row *row)
{
	for (int i = 0; i < MOST_GENERATIONS && row && row != above; i++)
		row = row_find(row->status.parent);
	return row == above;
}

/* Whether -p of the chosen would name only this program, and what it was started by or started. */
static bool chosen_are_kin(const struct row *writer)
{
	EACH(row)
		if ((row->is_chosen || descends_from_chosen(row)) && !is_above(row, writer) &&
		    !is_above(writer, row) && strcmp(row->status.comm, writer->status.comm) != 0)
			return false;
	return true;
}

static bool has_pid(const struct row *row, const char *pid)
{
	return row->pid == strtol(pid, NULL, 10);
}

void census_name(struct finding *finding)
{
	const struct workload *workload = finding->process.workload;
	const struct row *writer = NULL, *parent;
	char *target = finding->target;
	bool is_one_pool = true;

	if (!rows)
		procfs_each_process(row_add, NULL);
	for (size_t i = 0; i < FINDING_PIDS && finding->pids[i]; i++) {
		const struct row *row = row_find((pid_t)finding->pids[i]);

		if (row && !strcmp(row->status.comm, finding->process.comm)) {
			writer = writer ?: row;
			is_one_pool &= row->status.parent == writer->status.parent;
		}
	}
	snprintf(target, HOST_SIZE, "%.*s",
		 words_lasting_unit(workload) ? HOST_SIZE - 1 : CONTAINER_ID_LEAST,
		 words_lasting_unit(workload)
			 ?: workload ? workload->container_id
				     : "");
	/* Where the workers have all been replaced, one of the new ones stands for them. */
	EACH(row)
		if (!writer && *target && is_in(row, target) &&
		    is_called(row, finding->process.comm))
			writer = row;
	if (writer && *target && choose(is_in, target) && chosen_are_kin(writer))
		return;
	parent = writer && is_one_pool ? row_find(writer->status.parent) : NULL;
	snprintf(target, HOST_SIZE, "%d", parent ? parent->pid : 0);
	if (!parent ||
	    !(is_called(parent, writer->exe) || is_called(parent, writer->status.comm)) ||
	    !choose(has_pid, target) || !chosen_are_kin(writer))
		*target = '\0';
}
