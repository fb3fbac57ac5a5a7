#include "findings/stage.h"

struct stage {
	struct sink sink;
	const struct source *source;
	struct findings *findings;
	struct baseline *baseline;
	struct summary seen;
	uint64_t min_us;
	size_t trial_count;
	struct record trials[MOST_TRIALS]; /* each owns its text */
};

/* The table knows one length of time, but each host was traced for a time of its own. */
static void share_by_host(const struct source *source, struct finding *finding)
{
	uint64_t traced_us = finding->host && source && source->traced_us
				     ? source->traced_us(source, finding->host)
				     : 0;

	if (traced_us)
		finding->share = (double)finding->stalled_us / (double)traced_us;
}

static void trial_keep(struct stage *stage, const struct record *record)
{
	struct record *kept = &stage->trials[stage->trial_count];

	if (stage->trial_count == MOST_TRIALS)
		return;
	*kept = *record;
	kept->trial.because = xstrdup(record->trial.because ?: "");
	stage->trial_count++;
}

static bool is_trial_of(const struct record *record, const struct finding *finding)
{
	return !strcmp(record->trial.finding, finding->id) &&
	       !strcmp(record->host ?: "", finding->host ?: "") &&
	       !memcmp(record->trial.service.address, finding->service.address,
		       sizeof(finding->service.address));
}

static void finding_send(struct stage *stage, struct finding *finding, int64_t time_us)
{
	struct record *trial = stage->trials, *end = trial + stage->trial_count;

	while (trial < end && !is_trial_of(trial, finding))
		trial++;
	if (trial < end && trial->trial.withdraws)
		finding->advice = ADVICE_LEAVE_NAGLE_ON;
	sink_pass(&stage->sink, &(struct record){ .type = RECORD_FINDING,
						  .time_us = time_us,
						  .host = finding->host,
						  .finding = finding });
	if (trial < end) {
		sink_pass(&stage->sink, trial);
		*trial->trial.finding = '\0';
	}
}

static void stage_finish(struct stage *stage, const struct record *last)
{
	size_t count = findings_rank(stage->findings, last->summary.duration_us);
	struct record summary = *last;
	struct finding finding;

	for (size_t rank = 0; rank < count; rank++) {
		findings_get(stage->findings, rank, &finding);
		share_by_host(stage->source, &finding);
		if (stage->baseline)
			baseline_mark(stage->baseline, &finding, &summary.summary);
		finding_send(stage, &finding, last->time_us);
	}
	while (stage->baseline && baseline_next_gone(stage->baseline, stage->findings,
						     stage->min_us, &finding, &summary.summary))
		finding_send(stage, &finding, last->time_us);
	summary.summary.compared = stage->baseline;
	summary.summary.stalls = stage->seen.stalls;
	summary.summary.stalled_us = stage->seen.stalled_us;
	summary.summary.suspected_stalls = stage->seen.suspected_stalls;
	summary.summary.harmless_stalls = stage->seen.harmless_stalls;
	summary.summary.other_waits = stage->seen.other_waits;
	summary.summary.other_waited_us = stage->seen.other_waited_us;
	sink_pass(&stage->sink, &summary);
}

static void stage_put(struct sink *sink, const struct record *record)
{
	struct stage *stage = container_of(sink, struct stage, sink);

	if (record->type == RECORD_SUMMARY) {
		stage_finish(stage, record);
		return;
	}
	if (record->type == RECORD_TRIAL) {
		trial_keep(stage, record);
		return;
	}
	if (record->type == RECORD_START)
		stage->min_us = record->start.min_us;
	summary_count(&stage->seen, record);
	findings_add(stage->findings, record);
	sink_pass(&stage->sink, record);
}

static void stage_free(struct sink *sink)
{
	struct stage *stage = container_of(sink, struct stage, sink);

	sink_free(sink->next);
	findings_free(stage->findings);
	for (size_t i = 0; i < stage->trial_count; i++)
		free((char *)stage->trials[i].trial.because);
	free(stage);
}

struct sink *findings_stage_new(struct sink *next, const struct source *source,
				struct baseline *baseline)
{
	struct stage *stage = xalloc(sizeof(*stage));

	stage->sink = (struct sink){ .put = stage_put, .free = stage_free, .next = next };
	stage->source = source;
	stage->baseline = baseline;
	stage->findings = findings_new();
	return &stage->sink;
}
