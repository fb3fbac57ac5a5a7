#include "output/top/table.h"

#define DESCENDING(a, b) (((a) < (b)) - ((a) > (b)))

static struct row *find_row(struct table *table, uint32_t id)
{
	struct row *row;

	HASH_FIND(hh, table->by_id, &id, sizeof(id), row);
	if (!row) {
		row = xalloc(sizeof(*row));
		row->id = id;
		HASH_ADD(hh, table->by_id, id, sizeof(id), row);
	}
	return row;
}

static void describe_row(struct row *row, const struct finding *finding)
{
	row->pid = finding->process.pid;
	memcpy(row->comm, finding->process.comm, sizeof(row->comm));
	memcpy(row->peer_comm, finding->peer.process.comm, sizeof(row->peer_comm));
	if (finding->service.port)
		words_service(finding, row->service);
	else
		snprintf(row->service, sizeof(row->service), "all others");
	words_workload(finding->process.workload, row->workload);
	row->cause = finding->cause;
	row->inferred = finding->observed < finding->cause_stalls;
	row->harmless = finding->impact == IMPACT_HARMLESS;
	row->stalls = finding->stalls;
	row->stalled_us = finding->stalled_us;
	row->p99_us = finding->p99_us;
}

/* The slot about to be used again holds the oldest sample; at first, that of the trace's start. */
static void sample_rate(const struct table *table, struct row *row)
{
	size_t slot = table->updates % RATE_SAMPLES;
	uint64_t span_us = table->traced_us - table->past_us[slot];

	row->rate = 0;
	if (span_us && row->stalls > row->past_stalls[slot])
		row->rate = (double)(row->stalls - row->past_stalls[slot]) * 1e6 / (double)span_us;
	row->past_stalls[slot] = row->stalls;
}

/* Frees the rows that the given update did not touch. */
static void sweep_rows(struct table *table, uint64_t update)
{
	struct row *row = table->by_id, *next;

	HASH_CLEAR(hh, table->by_id);
	for (; row; row = next) {
		next = row->hh.next;
		if (row->update == update)
			HASH_ADD(hh, table->by_id, id, sizeof(row->id), row);
		else
			free(row);
	}
}

void table_update(struct table *table, struct findings *findings, uint64_t traced_us)
{
	struct finding finding;

	table->updates++;
	table->traced_us = traced_us;
	table->total = findings_rank(findings, traced_us);
	table->stalls = table->stalled_us = 0;
	for (size_t rank = 0; rank < table->total; rank++) {
		struct row *row;

		findings_get(findings, rank, &finding);
		row = find_row(table, finding.serial);
		row->rank = rank;
		row->update = table->updates;
		describe_row(row, &finding);
		sample_rate(table, row);
		table->stalls += finding.stalls;
		table->stalled_us += finding.stalled_us;
	}
	table->past_us[table->updates % RATE_SAMPLES] = traced_us;
	sweep_rows(table, table->updates);
	table_arrange(table);
}

static bool row_matches(const struct row *row, const char *filter)
{
	const char *const texts[] = { row->comm,
				      row->peer_comm,
				      row->service,
				      row->workload,
				      cause_names[row->cause],
				      cause_table[row->cause].title,
				      FORMAT("%u", row->pid) };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (strcasestr(texts[i], filter))
			return true;
	return false;
}

static int compare_by(enum order order, const struct row *a, const struct row *b)
{
	switch (order) {
	case ORDER_STALLS:
		return DESCENDING(a->stalls, b->stalls);
	case ORDER_RATE:
		return DESCENDING(a->rate, b->rate);
	case ORDER_P99:
		return DESCENDING(a->p99_us, b->p99_us);
	case ORDER_COMM:
		return strcmp(a->comm, b->comm);
	case ORDER_CAUSE:
		return strcmp(cause_names[a->cause], cause_names[b->cause]);
	default:
		return DESCENDING(b->rank, a->rank);
	}
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
	const struct table *table = context;
	int order = compare_by(table->order, a, b);

	if (!order)
		order = DESCENDING(b->rank, a->rank);
	return table->reversed ? -order : order;
}

void table_arrange(struct table *table)
{
	free(table->rows);
	table->rows = xalloc(HASH_COUNT(table->by_id) * sizeof(struct row *));
	table->count = 0;
	for (struct row *row = table->by_id; row; row = row->hh.next)
		if (row_matches(row, table->filter))
			table->rows[table->count++] = row;
	qsort_r(table->rows, table->count, sizeof(struct row *), compare_rows, table);
}

void table_clear(struct table *table)
{
	sweep_rows(table, 0);
	free(table->rows);
	*table = (struct table){ 0 };
}
