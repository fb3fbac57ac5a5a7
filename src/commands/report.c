#include <signal.h>

#include "commands/outputs.h"
#include "os/file.h"
#include "recording/replay.h"

static void check_output(const struct arguments *report, const char *option, const char *path)
{
	for (int i = 0; i < report->input_count; i++)
		if (path_would_overwrite(path, report->inputs[i]))
			usage_fail("%s would overwrite the recording '%s'; name another file",
				   option, report->inputs[i]);
}

static void check_usage(const struct arguments *report)
{
	int from_stdin = report->baseline && path_is_standard(report->baseline);

	if (!report->input_count)
		usage_fail("report needs a RECORDING or a capture, or - for standard input");
	for (int i = 0; i < report->input_count; i++)
		from_stdin += path_is_standard(report->inputs[i]);
	if (from_stdin > 1)
		usage_fail("standard input can be read only once; give - once");
	check_output(report, report->output ? "-o" : "standard output", report->output);
	if (report->html)
		check_output(report, "--html", report->html);
	if (report->saved_baseline)
		check_output(report, "--save-baseline", report->saved_baseline);
}

static int report(struct arguments *arguments)
{
	bool scrolls = (arguments->json || arguments->lines) &&
		       path_is_standard(arguments->output) && isatty(STDOUT_FILENO);
	struct outputs outputs;
	struct source *source;

	check_usage(arguments);
	/* As errors of a write, these spare the other output and get a message. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	source =
		replay_open(arguments->inputs, arguments->input_count, &arguments->filter, scrolls);
	if (source && outputs_open(&outputs, arguments, false))
		return outputs_feed(&outputs, source);
	if (source)
		source->close(source);
	return EXIT_FAILED;
}

const struct subcommand report_command = {
	.name = "report",
	.summary = "analyse recordings and packet captures",
	.bit = REPORT,
	.operands = "FILE...",
	.doc = "Analyse recordings made with --json, from one host or many, and packet captures. "
	       "Needs no privilege.\v"
	       "A FILE may be compressed with gzip, and - is standard input. Given the sender's "
	       "recording and the receiver's, the report joins the two ends of each stall.",
	.run = report,
};
