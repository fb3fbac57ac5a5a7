#include "commands/outputs.h"

#include <utlist.h>

#include "commands/gate.h"
#include "findings/stage.h"
#include "live/census.h"
#include "os/file.h"
#include "output/sinks.h"
#include "output/text/text.h"
#include "recording/reader.h"
#include "recording/replay.h"

struct output {
	const char *path;
	FILE *stream;
	struct sink *sink;
	enum record_type first; /* that it writes, until which the file keeps its contents */
	struct output *next;
};

/* In front of the outputs: empties their files, and shows the gate each record. */
struct front {
	struct sink sink;
	const struct outputs *outputs;
	struct gate gate;
};

static bool takes_stdout(const struct arguments *arguments, const char *path)
{
	return path && path_is_standard(path) && path_is_standard(arguments->output);
}

/* A trace's inputs are its --btf and its COMMAND, with any file that this names. */
static void check_inputs(const struct probe_config *probe, const char *option, const char *path)
{
	if (path_is_standard(path))
		return;
	if (probe->btf_path && path_would_overwrite(path, probe->btf_path))
		usage_fail("%s would overwrite --btf '%s'; name another file", option,
			   probe->btf_path);
	for (char **word = probe->command; word && *word; word++)
		if (!path_is_standard(*word) && path_would_overwrite(path, *word))
			usage_fail("%s would overwrite '%s', which the COMMAND uses; name another "
				   "file",
				   option, *word);
}

static void check_outputs(const struct arguments *arguments)
{
	const char *options[] = { "-o", "--html", "--save-baseline" };
	const char *paths[] = { arguments->output ?: "-", arguments->html,
				arguments->saved_baseline };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		check_inputs(&arguments->session.probe, options[i], paths[i]);
		for (size_t j = 0; paths[i] && j < i; j++)
			if (paths[j] && (path_is_standard(paths[i]) && path_is_standard(paths[j])
						 ? j || arguments->json
						 : path_same_output(paths[i], paths[j])))
				usage_fail(
					"%s and %s can't go to the same place; name another file",
					options[i], j ? options[j] : "the report");
	}
	if (!path_is_standard(arguments->html) && file_holds_recording(arguments->html))
		usage_fail("--html would overwrite '%s', which looks like a recording; give the "
			   "page's name first",
			   arguments->html);
}

struct gathering {
	struct sink sink;
	struct findings *findings;
	const struct filter *filter;
};

/* The stalls of a saved baseline have no length for --min to go by. */
static void gathering_put(struct sink *sink, const struct record *record)
{
	struct gathering *gathering = container_of(sink, struct gathering, sink);
	struct filter by_length = { .min_us = gathering->filter->min_us };

	if ((record->type == RECORD_STALL && !record->stall.held_us) ||
	    filter_passes(&by_length, record, NULL))
		findings_add(gathering->findings, record);
}

static bool baseline_read(struct outputs *outputs)
{
	const struct arguments *arguments = outputs->arguments;
	struct gathering gathering = { .sink.put = gathering_put, .filter = &arguments->filter };
	struct filter filter = { .selects = arguments->filter.selects };
	struct source *source;
	bool is_read;

	if (path_would_overwrite(arguments->output, arguments->baseline) ||
	    (arguments->html && path_would_overwrite(arguments->html, arguments->baseline)))
		usage_fail("the output would overwrite --baseline '%s'; name another file",
			   arguments->baseline);
	source = replay_open(&arguments->baseline, 1, &filter, true);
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

/* With no `sink_new`, it is the report. */
static bool output_add(struct outputs *outputs, const char *path, enum record_type first,
		       struct sink *(*sink_new)(FILE *stream))
{
	struct output output = { .path = path, .stream = output_open(path), .first = first },
		      *added;

	if (!output.stream)
		return false;
	output.sink = sink_new ? sink_new(output.stream) : report_new(output.stream, outputs);
	added = xcopy(&output, sizeof(output));
	LL_APPEND(outputs->list, added);
	return true;
}

bool outputs_open(struct outputs *outputs, const struct arguments *arguments, bool live)
{
	check_outputs(arguments);
	*outputs = (struct outputs){ .arguments = arguments, .live = live };
	if ((!arguments->baseline || baseline_read(outputs)) &&
	    (takes_stdout(arguments, arguments->html) ||
	     takes_stdout(arguments, arguments->saved_baseline) ||
	     output_add(outputs, arguments->output, RECORD_START, NULL)) &&
	    (!arguments->html ||
	     output_add(outputs, arguments->html, RECORD_SUMMARY, html_sink_new)) &&
	    (!arguments->saved_baseline ||
	     output_add(outputs, arguments->saved_baseline, RECORD_SUMMARY, baseline_sink_new)))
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

static void front_put(struct sink *sink, const struct record *record)
{
	struct front *front = container_of(sink, struct front, sink);
	struct record named = *record;
	struct finding finding;

	for (struct output *each = front->outputs->list; each; each = each->next)
		if (record->type == each->first)
			output_truncate(each->stream);
	if (record->type == RECORD_FINDING && front->outputs->live &&
	    (!front->outputs->arguments->session.probe.command || record->finding->via) &&
	    !words_objection(record->finding)) {
		finding = *record->finding;
		census_name(&finding);
		named.finding = &finding;
	}
	gate_add(&front->gate, record);
	sink_pass(sink, &named);
}

int outputs_feed(struct outputs *outputs, struct source *source)
{
	struct fanout fanout = {};
	struct front front = { { .put = front_put, .next = &fanout.sink },
			       outputs,
			       .gate.reach = outputs->arguments->fail_on_stall };
	int status = EXIT_FAILED;
	struct output *each, *next;

	if (source) {
		struct sink *stage = findings_stage_new(&front.sink, source, outputs->baseline);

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
	outputs->has_stalled = front.gate.failing;
	return gate_judge(&front.gate, status);
}
