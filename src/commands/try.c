/* nagleprobe try: proves the fix on the live process. */
#include "commands/outputs.h"
#include "trial/trial.h"

bool arguments_have_scope(const struct arguments *arguments)
{
	const struct scope *scope = &arguments->session.probe.scope;

	return scope->pid_count || arguments->session.probe.command || scope->cgroup ||
	       scope->netns || scope->selects.comm_count || scope->selects.port_count ||
	       scope->selects.peer_count;
}

static int try_run(struct arguments *arguments)
{
	struct outputs outputs;

	if (!arguments_have_scope(arguments))
		usage_fail("try changes sockets, so it needs a scope: give -p, --comm, --cgroup, "
			   "--netns, --port, --peer or -- COMMAND");
	arguments->session.probe.trial = true;
	if (!outputs_open_live(&outputs, arguments))
		return EXIT_FAILED;
	return outputs_feed(&outputs,
			    trial_open(&arguments->session,
				       &(struct trial_options){ stderr, .keep = arguments->keep }));
}

const struct subcommand try_command = {
	.name = "try",
	.summary = "prove that TCP_NODELAY cures a live process",
	.bit = TRY,
	.operands = "SCOPE [-- COMMAND...]",
	.doc = "Measure, set TCP_NODELAY from outside on the sockets that it could cure, measure "
	       "again, put them back, and measure once more.\v"
	       "It needs ptrace access to the process. The sockets are put back however nagleprobe "
	       "ends.\n\n"
	       "Example:\n  sudo nagleprobe try -p 4121",
	.run = try_run,
};
