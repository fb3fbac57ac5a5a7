#include "commands/outputs.h"

#include <stdlib.h>
#include <utlist.h>

#include "commands/values.h"
#include "findings/stage.h"
#include "os/file.h"
#include "os/paths.h"
#include "output/html/html.h"
#include "output/json.h"
#include "output/text/text.h"
#include "record/words.h"
#include "recording/replay.h"
#include "util/util.h"

struct output {
	const char *path;
	FILE *stream;
	struct sink *sink;
	struct output *next;
};

/* In front of the outputs: empties them when the run starts, and judges --fail-on-stall. */
struct gate {
	struct sink sink;
	const struct outputs *outputs;
	bool stalled;
	bool is_blind; /* a capture can't show a stall */
};

bool outputs_page_takes_stdout(const struct arguments *arguments)
{
	return arguments->html && path_is_standard(arguments->html) &&
	       path_is_standard(arguments->output);
}

/* A trace's inputs are its --btf and its COMMAND, with any file that this names. */
static void check_inputs(const struct arguments *arguments)
{
	const struct probe_config *probe = &arguments->session.probe;

	if (path_is_standard(arguments->output))
		return;
	if (probe->btf_path && path_would_overwrite(arguments->output, probe->btf_path))
		usage_fail("-o would overwrite --btf '%s'; name another file", probe->btf_path);
	for (char **word = probe->command; word && *word; word++)
		if (!path_is_standard(*word) && path_would_overwrite(arguments->output, *word))
			usage_fail("-o would overwrite '%s', which the COMMAND uses; name another "
				   "file",
				   *word);
}

struct gathering {
	struct sink sink;
	struct findings *findings;
};

static void gathering_put(struct sink *sink, const struct record *record)
{
	findings_add(container_of(sink, struct gathering, sink)->findings, record);
}

static bool baseline_read(struct outputs *outputs)
{
	const struct arguments *arguments = outputs->arguments;
	struct gathering gathering = { .sink.put = gathering_put };
	struct source *source;
	bool is_read;

	if (path_would_overwrite(arguments->output, arguments->baseline) ||
	    (arguments->html && path_would_overwrite(arguments->html, arguments->baseline)))
		usage_fail("the output would overwrite --baseline '%s'; name another file",
			   arguments->baseline);
	source = replay_open(&arguments->baseline, 1, &arguments->filter, true);
	if (!source)
		return false;
	gathering.findings = findings_new();
	is_read = source->run(source, &gathering.sink) == EXIT_DONE;
	source->close(source);
	if (is_read)
		outputs->baseline = baseline_new(gathering.findings);
	else
		findings_free(gathering.findings);
	return is_read;
}

static bool output_add(struct outputs *outputs, const char *path,
		       struct sink *(*sink_new)(FILE *stream, const struct outputs *outputs))
{
	struct output output = { .path = path, .stream = output_open(path) }, *added;

	if (!output.stream)
		return false;
	output.sink = sink_new(output.stream, outputs);
	added = xcopy(&output, sizeof(output));
	LL_APPEND(outputs->list, added);
	return true;
}

static struct sink *report_new(FILE *stream, const struct outputs *outputs)
{
	const struct arguments *arguments = outputs->arguments;
	const struct probe_config *probe = &arguments->session.probe;
	struct text_style style = { .live = outputs->live,
				    .trial = probe->trial,
				    .proofs = outputs->live && !probe->command && !probe->trial,
				    .lines = !arguments->quiet && !probe->trial &&
					     (outputs->live || arguments->lines),
				    .quiet = arguments->quiet,
				    .explain = probe->explain,
				    .stacks = arguments->stacks };

	return arguments->json ? json_sink_new(stream) : text_sink_new(stream, style);
}

static struct sink *page_new(FILE *stream, const struct outputs *outputs)
{
	(void)outputs;
	return html_sink_new(stream);
}

bool outputs_open(struct outputs *outputs, const struct arguments *arguments, bool live)
{
	check_inputs(arguments);
	*outputs = (struct outputs){ .arguments = arguments, .live = live };
	if ((!arguments->baseline || baseline_read(outputs)) &&
	    (outputs_page_takes_stdout(arguments) ||
	     output_add(outputs, arguments->output, report_new)) &&
	    (!arguments->html || output_add(outputs, arguments->html, page_new)))
		return true;
	outputs_feed(outputs, NULL);
	return false;
}

bool outputs_open_live(struct outputs *outputs, struct arguments *arguments)
{
	if (!outputs_open(outputs, arguments, true))
		return false;
	arguments->session.stop.outputs[0] = fileno(outputs->list->stream);
	arguments->session.replaces_file = outputs->list->stream != stdout;
	return true;
}

static void gate_put(struct sink *sink, const struct record *record)
{
	struct gate *gate = container_of(sink, struct gate, sink);

	for (struct output *each = gate->outputs->list; record->type == RECORD_START && each;
	     each = each->next)
		output_truncate(each->stream);
	gate->stalled |= record->type == RECORD_FINDING && record->finding->stalls &&
			 !record->finding->via && record->finding->impact != IMPACT_HARMLESS &&
			 record->finding->status != STATUS_KNOWN;
	if (record->type == RECORD_SUMMARY)
		gate->is_blind =
			record->summary.blind_captures || summary_is_blind(&record->summary);
	sink_pass(sink, record);
}

static int gate_judge(const struct gate *gate)
{
	if (gate->stalled)
		return EXIT_STALLED;
	if (gate->is_blind)
		log_error("--fail-on-stall can't pass a capture that can't show a stall");
	return gate->is_blind ? EXIT_FAILED : EXIT_DONE;
}

int outputs_feed(struct outputs *outputs, struct source *source)
{
	struct fanout fanout = {};
	struct gate gate = { .sink = { .put = gate_put, .next = &fanout.sink },
			     .outputs = outputs };
	int status = EXIT_FAILED;
	struct output *each, *next;

	if (source) {
		struct sink *stage = findings_stage_new(&gate.sink, source, outputs->baseline);

		for (each = outputs->list; each; each = each->next)
			fanout_add(&fanout, each->sink);
		if (outputs->front)
			outputs->front->next = stage;
		status = source->run(source, outputs->front ?: stage);
		sink_free(stage);
		source->close(source);
	}
	for (each = outputs->list; each; each = next) {
		int error = sink_flush(each->sink);

		sink_free(each->sink);
		if (output_close(each->stream, each->path, error))
			status = EXIT_FAILED;
		next = each->next;
		free(each);
	}
	baseline_free(outputs->baseline);
	outputs->has_stalled = gate.stalled;
	return status || !outputs->arguments->fail_on_stall ? status : gate_judge(&gate);
}
