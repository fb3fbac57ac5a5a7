#include "fix/survey.h"

#include <stdlib.h>
#include <string.h>

#include "fix/enforce.h"
#include "fix/saved.h"
#include "util/util.h"

static struct rules saved, in_force;

struct beside {
	struct source source, *inner;
	struct sink sink, *next;
	bool covers[NP_RULES];
};

static void rule_send(struct sink *sink, const struct np_rule *rule)
{
	struct record record = { .type = RECORD_RULE, .time_us = wall_clock_us() };
	char peers[RULE_TEXT_SIZE], matches[RULE_TEXT_SIZE], comm[ITEM_SIZE] = "";

	record.rule = (struct rule_report){ .port = rule->selects.ports[0],
					    .peers = rule_peers(rule, peers),
					    .role = rule_role_name(rule),
					    .matches = rule_words(rule, matches),
					    .in_force = rules_find(&in_force, rule->id),
					    .saved = rules_find(&saved, rule->id),
					    .sockets = rule->changed };
	snprintf(record.rule.id, sizeof(record.rule.id), "%08x", rule->id);
	if (rule->selects.comm_count)
		selection_item(&rule->selects, LISTED_COMMS, 0, comm);
	memcpy(record.rule.comm, comm, sizeof(record.rule.comm) - 1);
	sink->put(sink, &record);
}

bool survey_all(struct sink *sink, char problem[RULE_TEXT_SIZE])
{
	saved_read(&saved, problem);
	if (!enforce_read(&in_force)) {
		if (saved.count)
			snprintf(problem, RULE_TEXT_SIZE,
				 "%zu %s saved, but only root can ask the kernel what is in force; "
				 "run it with sudo",
				 saved.count, saved.count == 1 ? "rule is" : "rules are");
		return !*problem;
	}
	for (size_t i = 0; i < in_force.count; i++)
		rule_send(sink, &in_force.each[i]);
	for (size_t i = 0; i < saved.count; i++)
		if (!rules_find(&in_force, saved.each[i].id))
			rule_send(sink, &saved.each[i]);
	return !*problem;
}

void survey_begin(void)
{
	char problem[RULE_TEXT_SIZE];

	if (enforce_read(&in_force) && in_force.count)
		saved_read(&saved, problem);
}

static void end_note(struct beside *beside, const struct process *process, enum role role,
		     const struct endpoint *service)
{
	for (size_t i = 0; i < in_force.count; i++)
		beside->covers[i] |=
			rule_matches(&in_force.each[i], process->comm, role, service->port,
				     role == ROLE_CLIENT ? service : NULL);
}

static void beside_put(struct sink *sink, const struct record *record)
{
	struct beside *beside = container_of(sink, struct beside, sink);
	const struct connection *connection = &record->stall.connection;

	if (record->type == RECORD_ACTIVITY)
		end_note(beside, &record->activity.process, record->activity.role,
			 &record->activity.service);
	else if (record->type == RECORD_STALL)
		end_note(beside, &record->stall.writer, connection->role,
			 connection_service(connection));
	for (size_t i = 0; record->type == RECORD_SUMMARY && i < in_force.count; i++)
		if (beside->covers[i])
			rule_send(beside->next, &in_force.each[i]);
	beside->next->put(beside->next, record);
}

static int beside_flush(struct sink *sink)
{
	return sink_flush(container_of(sink, struct beside, sink)->next);
}

static int beside_run(struct source *source, struct sink *sink)
{
	struct beside *beside = container_of(source, struct beside, source);

	beside->next = sink;
	return beside->inner->run(beside->inner, &beside->sink);
}

static void beside_close(struct source *source)
{
	struct beside *beside = container_of(source, struct beside, source);

	beside->inner->close(beside->inner);
	free(beside);
}

struct source *survey_beside(struct source *source)
{
	struct beside *beside;

	if (!source || !in_force.count)
		return source;
	beside = xalloc(sizeof(*beside));
	beside->source = (struct source){ .run = beside_run, .close = beside_close };
	beside->sink = (struct sink){ .put = beside_put, .flush = beside_flush };
	beside->inner = source;
	return &beside->source;
}
