#include "live/notices.h"

#include "os/procfs.h"
#include "record/selection.h"
#include "record/words.h"

#define NAMED_PIDS 4

static void describe(char text[SCOPE_TEXT_SIZE], const char *joined, const char *alone,
		     const char *value)
{
	char safe[SCOPE_TEXT_SIZE / 2];

	if (value)
		text_append(text, SCOPE_TEXT_SIZE, "%s%s", *text ? joined : alone,
			    text_from_bytes(value, SIZE_MAX, safe, sizeof(safe)));
}

bool scope_examine(struct scope *scope, char **command, char text[SCOPE_TEXT_SIZE])
{
	char list[SCOPE_TEXT_SIZE];

	*text = '\0';
	for (size_t i = 0; i < scope->pid_count; i++) {
		struct procfs_status status;

		if (!procfs_status(scope->pids[i], &status)) {
			log_error("no such process: PID %d; find it with ps or pgrep",
				  scope->pids[i]);
			return false;
		}
		scope->pids[i] = status.process;
		if (i < NAMED_PIDS)
			text_append(text, SCOPE_TEXT_SIZE, "%s%s (%d)", i ? ", " : "", status.comm,
				    status.process);
	}
	if (scope->pid_count > NAMED_PIDS)
		text_append(text, SCOPE_TEXT_SIZE, " and %zu more", scope->pid_count - NAMED_PIDS);
	describe(text, " and the command ", "the command ", command ? command[0] : NULL);
	describe(text, ", only processes named ", "processes named ",
		 selection_words(&scope->selects, LISTED_COMMS, list, sizeof(list)));
	describe(text, ", only in cgroup ", "cgroup ", scope->cgroup);
	describe(text, ", only in network namespace ", "network namespace ", scope->netns);
	describe(text, ", only on port ", "port ",
		 selection_words(&scope->selects, LISTED_PORTS, list, sizeof(list)));
	describe(text, ", only to ", "connections to ",
		 selection_words(&scope->selects, LISTED_PEERS, list, sizeof(list)));
	if (!*text)
		text_append(text, SCOPE_TEXT_SIZE, "the whole host");
	return true;
}

void warn_of_gaps(const struct probe_health *health, struct probe_health *warned)
{
	if (health->lost_buffer > warned->lost_buffer)
		log_warning("lost %" PRIu64 " event%s to a full buffer, so stalls may be missing; "
			    "raise --buffer or narrow the scope",
			    health->lost_buffer, words_plural(health->lost_buffer));
	if (health->lost_table > warned->lost_table)
		log_warning("lost %" PRIu64 " event%s to a full table of sockets, so stalls may be "
			    "missing; raise --max-sockets (now %" PRIu64 ") or narrow the scope",
			    health->lost_table, words_plural(health->lost_table),
			    health->max_sockets);
	if (health->skipped > warned->skipped)
		log_warning("the kernel skipped %" PRIu32
			    " probe run%s, so as many stalls may be missing; if that matters, "
			    "compare with a run under another --backend",
			    health->skipped, words_plural(health->skipped));
	if (health->abandoned > warned->abandoned)
		log_warning("left out %" PRIu64
			    " hold%s that could not be followed from start to end; take the count "
			    "of stalls as up to that much too low",
			    health->abandoned, words_plural(health->abandoned));
	if (health->unfollowed && !warned->unfollowed)
		log_warning("the table has no room for every healthy connection, so requests are "
			    "not counted and some causes are only inferred; raise --max-sockets "
			    "(now %" PRIu64 ")",
			    health->max_sockets);
	if (health->unsupported && !warned->unsupported)
		log_warning("MPTCP is unsupported: writes on MPTCP sockets were not examined");
	*warned = *health;
}
