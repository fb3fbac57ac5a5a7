#include "fix/survey.h"

#include <string.h>

#include "fix/enforce.h"
#include "fix/saved.h"
#include "util/util.h"

static struct rules saved, in_force;
static bool covers[NP_RULES];

static void rule_send(struct sink *sink, const struct rule *rule)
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
	const char *refusal = enforce_read(&in_force);

	saved_read(&saved, problem);
	if (refusal) {
		if (saved.count)
			snprintf(problem, RULE_TEXT_SIZE, "%zu %s saved, but %s", saved.count,
				 saved.count == 1 ? "rule is" : "rules are", refusal);
		return !*problem;
	}
	for (size_t i = 0; i < in_force.count; i++)
		rule_send(sink, &in_force.each[i]);
	for (size_t i = 0; i < saved.count; i++)
		if (!rules_find(&in_force, saved.each[i].id))
			rule_send(sink, &saved.each[i]);
	return !*problem;
}

static void end_note(const struct process *process, enum role role, const struct endpoint *service)
{
	for (size_t i = 0; i < in_force.count; i++)
		covers[i] |= rule_matches(&in_force.each[i], process->comm, role, service->port,
					  role == ROLE_CLIENT ? service : NULL);
}

static void survey_put(struct sink *sink, const struct record *record)
{
	const struct connection *connection = &record->stall.connection;

	if (record->type == RECORD_ACTIVITY)
		end_note(&record->activity.process, record->activity.role,
			 &record->activity.service);
	else if (record->type == RECORD_STALL)
		end_note(&record->stall.writer, connection->role, connection_service(connection));
	for (size_t i = 0; record->type == RECORD_SUMMARY && i < in_force.count; i++)
		if (covers[i])
			rule_send(sink->next, &in_force.each[i]);
	sink_pass(sink, record);
}

struct sink *survey_stage(void)
{
	static struct sink stage = { .put = survey_put };
	char problem[RULE_TEXT_SIZE];

	if (enforce_read(&in_force) || !in_force.count)
		return NULL;
	saved_read(&saved, problem);
	return &stage;
}
