#include "output/text/table.h"

#include "record/names.h"
#include "record/words.h"

#define LINE_FORMAT "%-12s %7s  %-15s %-35s %6s %9s  "
#define LINES_OF_A_KIND 5
#define TELL_EVERY_US 5000000

static const char *time_of_day(int64_t time_us)
{
	static char text[DURATION_SIZE];
	time_t seconds = time_us / 1000000;
	struct tm local = {};

	localtime_r(&seconds, &local);
	snprintf(text, DURATION_SIZE, "%02d:%02d:%02d.%03d", local.tm_hour, local.tm_min,
		 local.tm_sec, (int)(time_us % 1000000 / 1000));
	return text;
}

/* The columns that every line of the table has. */
struct line {
	const struct process *process;
	const struct connection *connection;
	bool inbound;
	uint32_t bytes;
	uint64_t us;
	char rest[PHRASE_SIZE];
};

#define ADD(line, ...) text_append((line).rest, sizeof((line).rest), __VA_ARGS__)

static void print_line(struct text_table *table, const struct record *record, struct line *line)
{
	if (!table->has_lines)
		fprintf(table->stream, LINE_FORMAT "CAUSE\n", "TIME", "PID", "COMM", "CONNECTION",
			"BYTES", "HELD");
	table->has_lines = true;
	if (*WORDS(workload, line->process->workload))
		ADD(*line, " [%s]", WORDS(workload, line->process->workload));
	if (record->host)
		ADD(*line, " [host %s]", record->host);
	fprintf(table->stream, LINE_FORMAT "%s\n", time_of_day(record->time_us),
		line->process->pid ? FORMAT("%u", line->process->pid) : "-",
		SAFE(*line->process->comm ? line->process->comm : "-"),
		FORMAT("%s %c %s", ENDPOINT(&line->connection->local), line->inbound ? '<' : '>',
		       ENDPOINT(&line->connection->remote)),
		line->bytes ? FORMAT("%u", line->bytes) : "-", line->us ? DURATION(line->us) : "-",
		SAFE(line->rest));
}

static void print_folded(struct text_table *table, struct line_kind *kind)
{
	if (!kind->folded)
		return;
	fprintf(table->stream, "%-12s %7s  %-15s and %" PRIu64 " more at %s, %s each: %s\n",
		time_of_day(kind->last_us), "", SAFE(kind->comm), kind->folded,
		ENDPOINT(&kind->service), DURATION(kind->folded_us / kind->folded), kind->what);
	kind->folded = kind->folded_us = 0;
	kind->told_us = kind->last_us;
}

/* Lines are of a kind if they have the same program, service and `variant`. */
static struct line_kind *kind_of(struct text_table *table, const struct line *line,
				 unsigned int variant)
{
	const struct endpoint *service = connection_service(line->connection);
	uint64_t hash = ((uint64_t)variant << 17 | MIN(service->port, FIRST_EPHEMERAL_PORT) << 1 |
			 line->connection->role) +
			1;
	struct line_kind *kind;

	for (const char *at = line->process->comm; *at; at++)
		hash = hash * 1000003 + (unsigned char)*at;
	hash *= 0x9e3779b97f4a7c15;
	/* A few places to try, so that two busy kinds don't keep pushing each other out. */
	for (int tried = 0; tried < 8; tried++) {
		kind = &table->kinds[((hash >> 40) + tried) % TABLE_KINDS];
		if (kind->hash == hash)
			return kind;
		if (!kind->shown)
			break;
	}
	print_folded(table, kind);
	*kind = (struct line_kind){ .hash = hash, .service = *service };
	memcpy(kind->comm, line->process->comm, sizeof(kind->comm));
	return kind;
}

static void print_or_fold(struct text_table *table, const struct record *record, struct line *line,
			  enum cause cause)
{
	struct line_kind *kind = kind_of(table, line, cause);

	kind->what = cause_table[cause].title;
	kind->last_us = record->time_us;
	if (!table->folds || kind->shown++ < LINES_OF_A_KIND) {
		kind->told_us = record->time_us;
		print_line(table, record, line);
		return;
	}
	kind->folded++;
	kind->folded_us += line->us;
	if (record->time_us - kind->told_us >= TELL_EVERY_US)
		print_folded(table, kind);
}

static void print_stall(struct text_table *table, const struct record *record)
{
	const struct stall *stall = &record->stall;
	struct line line = { &stall->writer, &stall->connection, false,
			     stall->bytes,   stall->held_us,	 "" };

	ADD(line, "%s", cause_table[stall->cause].title);
	if (stall->evidence == EVIDENCE_INFERRED && stall->cause != CAUSE_OTHER)
		ADD(line, " (inferred)");
	if (stall->released_by == NP_RELEASED_NONE)
		ADD(line, ", still held");
	else if (stall->released_by != NP_RELEASED_ACK)
		ADD(line, ", ended by %s", released_by_names[stall->released_by]);
	if (stall->impact == IMPACT_HARMLESS)
		ADD(line, ", harmless");
	if (stall->frames[0])
		ADD(line, ", frames %u/%u/%u", stall->frames[0], stall->frames[1],
		    stall->frames[2]);
	else if (stall->upper_bound)
		ADD(line, ", write not seen");
	if (record->repeats > 1)
		ADD(line, ", and %u more like it", record->repeats - 1);
	print_or_fold(table, record, &line, stall->cause);
}

static void print_suspect(struct text_table *table, const struct record *record)
{
	const struct suspect *suspect = &record->suspect;
	struct line line = { &suspect->receiver.process,
			     &suspect->connection,
			     true,
			     0,
			     suspect->receiver.ack_delay_us,
			     "suspected at the remote sender" };

	if (suspect->frames[0])
		ADD(line, ", frames %u/%u/%u", suspect->frames[0], suspect->frames[1],
		    suspect->frames[2]);
	print_or_fold(table, record, &line, CAUSE_SUSPECTED);
}

static void print_ack_mode(struct text_table *table, const struct record *record)
{
	const struct ack_mode *change = &record->ack_mode;
	struct line line = { &change->process, &change->connection, true, 0, 0, "" };

	if (!table->explain || !change->to ||
	    kind_of(table, &line, CAUSE_COUNT + 2 * change->reason + (change->to == MODE_QUICK))
		    ->shown++)
		return;
	if (change->from)
		ADD(line, "ACKs %s > %s: %s", mode_names[change->from], mode_names[change->to],
		    words_reason(change->reason));
	else
		ADD(line, "ACKs %s when first seen%s", mode_names[change->to],
		    change->reason == REASON_ROUTE ? ", by the route's quickack" : "");
	ADD(line, "%s; credits %u, ping-pong %u",
	    change->evidence == EVIDENCE_INFERRED ? " (inferred)" : "", change->quick,
	    change->pingpong);
	if (change->ato_us)
		ADD(line, ", ATO %s", DURATION(change->ato_us));
	print_line(table, record, &line);
}

void text_table_print(struct text_table *table, const struct record *record)
{
	if (record->type == RECORD_STALL)
		print_stall(table, record);
	else if (record->type == RECORD_SUSPECTED_STALL)
		print_suspect(table, record);
	else if (record->type == RECORD_ACK_MODE)
		print_ack_mode(table, record);
}

void text_table_finish(struct text_table *table)
{
	for (size_t i = 0; i < TABLE_KINDS; i++)
		print_folded(table, &table->kinds[i]);
}
