#include "fix/maker.h"

#include "fix/change.h"
#include "record/names.h"
#include "record/words.h"

bool maker_start(struct maker *maker, FILE *said)
{
	int status;

	maker->rules = xshare(sizeof(*maker->rules));
	if (!child_fork(&maker->child))
		return false;
	if (maker->child.pid)
		return true;
	status = child_await(&maker->child) ? change_add(maker->rules, maker->dry_run, said)
					    : EXIT_DONE;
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

/* The narrowest place that will last. In a wide one, a client gets a name and an address. */
void maker_take(void *context, const struct subject *subject)
{
	struct maker *maker = context;
	const char *comm = subject->trial.comm, *unit = words_lasting_unit(&subject->made_in),
		   *problem = NULL;
	struct rule rule = { .roles = subject->role == ROLE_SERVER ? NP_RULE_SERVER
								   : NP_RULE_CLIENT };

	if (unit)
		memcpy(rule.in, unit, strlen(unit));
	else if (*subject->made_in.container_id)
		memcpy(rule.in, subject->made_in.container_id, CONTAINER_ID_LEAST);
	else if (subject->is_on_host)
		memcpy(rule.in, "host", sizeof("host"));
	memcpy(rule.selects.peers, maker->scope->peers, sizeof(rule.selects.peers));
	rule.selects.peer_count = maker->scope->peer_count;
	if (subject->role == ROLE_CLIENT && rule_place(&rule) <= NP_IN_HOST) {
		rule.selects.peer_count = 0;
		service_add(&rule.selects, &subject->trial.service);
		/* A process chooses its own name, and must not choose a pattern. */
		if (strpbrk(comm, "*\\") || selection_add_comm(&rule.selects, comm))
			problem = "its name is not plain text";
	}
	rule.selects.ports[rule.selects.port_count++] = subject->trial.service.port;
	problem = problem ?: rule_complete(&rule);
	if (problem)
		log_error("no rule for '%s': %s. 'nagleprobe fix --add --port %u --comm NAME' "
			  "makes one by hand",
			  comm, problem, subject->trial.service.port);
	else if (!*rule.in)
		log_error("no rule for '%s': it is in no unit or container, and not in the host's "
			  "own network. This would reach %s, in every namespace: sudo nagleprobe "
			  "fix --add %s",
			  comm, RULE(words, &rule), RULE(options, &rule));
	else
		rules_add(maker->rules, &rule);
}

int maker_finish(struct maker *maker)
{
	if (maker->rules->count)
		child_release(&maker->child);
	return child_finish(&maker->child) && maker->rules->count ? EXIT_FAILED : EXIT_DONE;
}
