#include "fix/maker.h"

#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fix/change.h"
#include "record/names.h"
#include "util/util.h"

bool maker_start(struct maker *maker, FILE *said)
{
	int ends[2], status = EXIT_DONE;
	char go;

	signal(SIGCHLD, SIG_DFL);
	maker->rules = mmap(NULL, sizeof(*maker->rules), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	maker->pid = maker->rules == MAP_FAILED ||
				     socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
			     ? -1
			     : fork();
	if (maker->pid < 0) {
		log_error("nothing was changed: can't start a process: %s", strerror(errno));
		return false;
	}
	maker->channel = ends[!maker->pid];
	close(ends[!!maker->pid]);
	if (maker->pid)
		return true;
	if (read(maker->channel, &go, 1) == 1)
		status = change_add(maker->rules, maker->dry_run, said);
	fflush(said);
	_exit(status);
}

/* A program that is told "localhost" may take either address. */
static void service_add(struct np_selection *selects, const struct endpoint *service)
{
	static const char *const loopbacks[] = { "127.0.0.1", "::1" };
	char text[ENDPOINT_SIZE];
	struct np_selection local = {};

	for (size_t i = 0; i < ARRAY_SIZE(loopbacks); i++)
		selection_add_peer(&local, loopbacks[i]);
	endpoint_format(service, text);
	*strrchr(text, ':') = '\0';
	if (selection_has_peer(&local, service))
		*selects = local;
	else
		selection_add_peer(selects, text);
}

void maker_take(void *context, const struct subject *subject)
{
	struct maker *maker = context;
	const char *comm = subject->trial.comm, *problem;
	struct np_rule rule = { .roles = subject->role == ROLE_SERVER ? NP_RULE_SERVER
								      : NP_RULE_CLIENT };

	if (subject->role == ROLE_CLIENT) {
		service_add(&rule.selects, &subject->trial.service);
	} else {
		memcpy(rule.selects.peers, maker->scope->peers, sizeof(rule.selects.peers));
		rule.selects.peer_count = maker->scope->peer_count;
	}
	rule.selects.ports[rule.selects.port_count++] = subject->trial.service.port;
	/* A process chooses its own name, and must not choose a pattern. */
	problem = strpbrk(comm, "*\\") || selection_add_comm(&rule.selects, comm)
			  ? "its name is not plain text"
			  : rule_complete(&rule);
	if (problem)
		log_error("no rule for '%s': %s. 'nagleprobe fix --add --port %u --comm NAME' "
			  "makes one by hand",
			  comm, problem, subject->trial.service.port);
	else
		maker->count += rules_add(maker->rules, &rule);
}

int maker_finish(struct maker *maker)
{
	int status = 0;

	if (maker->count)
		send(maker->channel, "", 1, MSG_NOSIGNAL);
	shutdown(maker->channel, SHUT_WR);
	waitpid(maker->pid, &status, 0);
	return status && maker->count ? EXIT_FAILED : EXIT_DONE;
}
