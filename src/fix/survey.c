#include "fix/survey.h"

#include "fix/enforce.h"
#include "fix/saved.h"

static struct rules saved, in_force;
static struct rules known; /* both together */
static bool covers[NP_RULES];
static const char *missed[NP_RULES];

static void rule_send(struct sink *sink, const struct rule *rule, const char *miss)
{
	struct record record = { .type = RECORD_RULE, .time_us = wall_clock_us() };
	char comm[ITEM_SIZE] = "";

	record.rule = (struct rule_report){ .port = rule->selects.ports[0],
					    .peers = RULE(peers, rule),
					    .role = rule_role_name(rule),
					    .in = rule->in,
					    .missed = miss,
					    .matches = RULE(words, rule),
					    .in_force = rules_find(&in_force, rule->id),
					    .saved = rules_find(&saved, rule->id),
					    .sockets = rule->changed };
	snprintf(record.rule.id, sizeof(record.rule.id), "%08x", rule->id);
	if (rule->selects.comm_count)
		selection_item(&rule->selects, LISTED_COMMS, 0, comm);
	memcpy(record.rule.comm, comm, sizeof(record.rule.comm) - 1);
	sink->put(sink, &record);
}

/* Returns NULL, or why the kernel could not be asked. */
static const char *rules_gather(char problem[RULE_TEXT_SIZE])
{
	const char *refusal = enforce_read(&in_force);

	saved_read(&saved, problem);
	known = in_force;
	for (size_t i = 0; i < saved.count; i++)
		rules_add(&known, &saved.each[i]);
	return refusal;
}

bool survey_all(struct sink *sink, char problem[RULE_TEXT_SIZE])
{
	const char *refusal = rules_gather(problem);

	if (refusal)
		snprintf(problem, RULE_TEXT_SIZE, "can't tell which rules there are: %s", refusal);
	for (size_t i = 0; !refusal && i < known.count; i++)
		rule_send(sink, &known.each[i], NULL);
	return !*problem;
}

static const char *miss_explain(const struct rule *rule, const struct stall *stall)
{
	if (!rules_find(&in_force, rule->id))
		return "it is not in force";
	return rule_misses(rule, &stall->writer, &stall->connection.remote)
		       ?: *rule->in ? "either the socket was made in another place, or the program "
				      "clears the option itself"
				    : "either the program clears the option itself, or the socket "
				      "was made under another name";
}

static void survey_put(struct sink *sink, const struct record *record)
{
	const struct activity *activity = &record->activity;
	const struct stall *stall = &record->stall;

	for (size_t i = 0; i < known.count; i++) {
		const struct rule *rule = &known.each[i];

		if (record->type == RECORD_ACTIVITY && i < in_force.count &&
		    rule_is_for(rule, activity->role, activity->service.port))
			covers[i] |= !rule_misses(rule, &activity->process,
						  activity->role == ROLE_CLIENT ? &activity->service
										: NULL);
		else if (record->type == RECORD_STALL && stall->held_by == NP_HELD_NAGLE &&
			 rule_is_for(rule, stall->connection.role,
				     connection_service(&stall->connection)->port))
			missed[i] = miss_explain(rule, stall);
		else if (record->type == RECORD_SUMMARY && (covers[i] || missed[i]))
			rule_send(sink->next, rule, missed[i]);
	}
	sink_pass(sink, record);
}

struct sink *survey_stage(void)
{
	static struct sink stage = { .put = survey_put };
	char problem[RULE_TEXT_SIZE];

	return !rules_gather(problem) && known.count ? &stage : NULL;
}
