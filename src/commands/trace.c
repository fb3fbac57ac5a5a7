/* The command without a name: traces, and prints each stall and then the findings. */
#include "commands/outputs.h"
#include "fix/survey.h"

static int trace(struct arguments *arguments)
{
	struct outputs outputs;

	if (!outputs_open_live(&outputs, arguments))
		return EXIT_FAILED;
	outputs.front = survey_stage();
	return outputs_feed(&outputs, session_source(session_open(&arguments->session)));
}

const struct subcommand trace_command = {
	.bit = TRACE,
	.operands = "[-- COMMAND...]",
	.doc = "Finds data that TCP held back, as when Nagle's algorithm meets a delayed ACK, and "
	       "says what to change.\v"
	       "Examples:\n"
	       "  sudo nagleprobe -p nginx                     a slow service, until Ctrl-C\n"
	       "  sudo nagleprobe -p :8080 --explain --stack   why, and whole stacks\n"
	       "  sudo nagleprobe try -p 4121                  prove the fix, live\n"
	       "  sudo nagleprobe fix -p shop.service          make the cure last\n"
	       "  sudo nagleprobe --port 6379 -d 30s           every client of one port\n"
	       "  sudo nagleprobe --fail-on-stall -- ./test    guard against stalls in CI\n"
	       "  sudo nagleprobe --json -o web1.jsonl -d 5m   record the whole host\n\n"
	       "Exit status: 0 done, 1 could not do the job, 2 bad usage, 3 a stall under "
	       "--fail-on-stall. A COMMAND that fails passes its own status on.",
	.run = trace,
};
