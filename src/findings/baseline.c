#include "findings/baseline.h"

#include "record/names.h"
#include "record/stack.h"

struct baseline {
	struct findings *findings;
	size_t count, next_gone;
	struct {
		char id[FINDING_ID_SIZE];
		uint32_t kind;
		bool is_captured, is_matched;
	} each[]; /* by rank */
};

/* All that makes an id but the program's name, which a capture lacks. */
static uint32_t kind_of(const struct finding *finding)
{
	return cause_table[finding->cause].group << 18 |
	       (finding->impact == IMPACT_HARMLESS) << 17 | finding->role << 16 |
	       MIN(finding->service.port, FIRST_EPHEMERAL_PORT);
}

struct baseline *baseline_new(struct findings *findings)
{
	size_t count = findings_rank(findings, 0);
	struct baseline *baseline = xalloc(sizeof(*baseline) + count * sizeof(*baseline->each));
	struct finding finding;

	baseline->findings = findings;
	for (; baseline->count < count; baseline->count++) {
		findings_get(findings, baseline->count, &finding);
		memcpy(baseline->each[baseline->count].id, finding.id, FINDING_ID_SIZE);
		baseline->each[baseline->count].kind = kind_of(&finding);
		baseline->each[baseline->count].is_captured = finding.frames;
	}
	return baseline;
}

void baseline_free(struct baseline *baseline)
{
	if (baseline)
		findings_free(baseline->findings);
	free(baseline);
}

/* A saved baseline has none. */
static struct figures figures_of(const struct finding *finding)
{
	if (!finding->stalled_us)
		return (struct figures){};
	return (struct figures){
		finding->stalls,    finding->stalled_us, finding->stalled_exchanges,
		finding->exchanges, finding->median_us,	 finding->p99_us
	};
}

/* A site whose frames have no names, on either side, can't be told from another. A stack can end
 * short of the caller. */
static void sites_mark(const struct finding *old, struct finding *finding)
{
	char known[PHRASE_SIZE], landmark[PHRASE_SIZE];

	for (struct site *site = finding->sites; site < finding->sites + finding->site_count;
	     site++) {
		stack_landmark(site->stack, landmark);
		for (size_t i = 0; *landmark && site->status != STATUS_KNOWN && i < old->site_count;
		     i++)
			if (*stack_landmark(old->sites[i].stack, known))
				site->status =
					text_starts(known, landmark) || text_starts(landmark, known)
						? STATUS_KNOWN
						: STATUS_NEW;
	}
}

static bool is_same_place(const struct finding *a, const struct finding *b)
{
	return !strcmp(a->host ?: "", b->host ?: "") &&
	       !memcmp(a->service.address, b->service.address, sizeof(a->service.address));
}

/* Several findings can have one id: on other hosts, in other containers, to other addresses. */
void baseline_mark(struct baseline *baseline, struct finding *finding, struct summary *summary)
{
	bool is_placed = false;
	struct finding old;

	finding->status = STATUS_NEW;
	for (size_t rank = 0; rank < baseline->count; rank++) {
		if (baseline->each[rank].is_captured || finding->frames
			    ? baseline->each[rank].kind != kind_of(finding)
			    : strcmp(baseline->each[rank].id, finding->id) != 0)
			continue;
		baseline->each[rank].is_matched = true;
		if (is_placed && !finding->site_count)
			continue;
		findings_get(baseline->findings, rank, &old);
		if (finding->status == STATUS_NEW || (!is_placed && is_same_place(&old, finding)))
			finding->before = figures_of(&old);
		is_placed |= is_same_place(&old, finding);
		finding->status = STATUS_KNOWN;
		sites_mark(&old, finding);
	}
	for (size_t i = 0; i < finding->site_count; i++)
		if (finding->sites[i].status == STATUS_NEW)
			finding->status = STATUS_NEW;
	*(finding->status == STATUS_NEW ? &summary->new_findings : &summary->known_findings) += 1;
}

/* Only what says which bug it was: its stalls and its processes are not this run's. */
static void gone_describe(const struct finding *old, uint64_t exchanges, struct finding *gone)
{
	*gone = (struct finding){ .host = old->host,
				  .process = old->process,
				  .peer.process = old->peer.process,
				  .many_ports = old->many_ports,
				  .service = old->service,
				  .remote = old->remote,
				  .sender = old->sender,
				  .role = old->role,
				  .cause = old->cause,
				  .impact = old->impact,
				  .exchanges = exchanges,
				  .status = STATUS_GONE,
				  .before = figures_of(old) };
	memcpy(gone->id, old->id, FINDING_ID_SIZE);
	gone->process.pid = gone->peer.process.pid = 0;
}

bool baseline_next_gone(struct baseline *baseline, const struct findings *now, uint64_t min_us,
			struct finding *finding, struct summary *summary)
{
	struct finding old;
	uint64_t exchanges;

	while (baseline->next_gone < baseline->count) {
		size_t rank = baseline->next_gone++;

		if (baseline->each[rank].is_matched)
			continue;
		findings_get(baseline->findings, rank, &old);
		if (findings_saw_traffic(now, &old, &exchanges) &&
		    (!old.max_us || old.median_us >= min_us)) {
			gone_describe(&old, exchanges, finding);
			summary->gone_findings++;
			return true;
		}
		summary->idle_findings++;
	}
	return false;
}
