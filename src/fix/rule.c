#include "fix/rule.h"

#include <zlib.h>

#include "record/words.h"

#define ADD(...) text_append(text, RULE_TEXT_SIZE, __VA_ARGS__)

static const char *const roles[] = {
	[NP_RULE_CLIENT] = "client", [NP_RULE_SERVER] = "server", NULL
};

const char *rule_role_name(const struct rule *rule)
{
	return roles[rule->roles];
}

uint32_t rule_role_parse(const char *name)
{
	return !strcmp(name, roles[NP_RULE_CLIENT])   ? NP_RULE_CLIENT
	       : !strcmp(name, roles[NP_RULE_SERVER]) ? NP_RULE_SERVER
						      : 0;
}

static const char *comm_of(const struct rule *rule, char name[ITEM_SIZE])
{
	return rule->selects.comm_count ? selection_item(&rule->selects, LISTED_COMMS, 0, name)
					: NULL;
}

int rule_place(const struct rule *rule)
{
	struct workload workload = {};
	size_t digits = strspn(rule->in, "0123456789abcdef");

	memcpy(workload.unit, rule->in, sizeof(workload.unit));
	if (!*rule->in || !strcmp(rule->in, "host"))
		return *rule->in ? NP_IN_HOST : NP_ANYWHERE;
	if (!rule->in[digits] && digits >= CONTAINER_ID_LEAST &&
	    digits < sizeof(workload.container_id))
		return NP_IN_CONTAINER;
	return words_lasting_unit(&workload) ? NP_IN_UNIT : -1;
}

const char *rule_complete(struct rule *rule)
{
	char name[ITEM_SIZE], text[RULE_TEXT_SIZE];
	const char *comm = comm_of(rule, name);
	bool is_narrow = comm || rule_place(rule) > NP_IN_HOST;

	if (rule_place(rule) < 0)
		return "a rule's place is a .service or a .socket, 12 or more digits of a "
		       "container's id, or host";
	if (rule->selects.port_count != 1 || rule->selects.comm_count > 1)
		return "a rule has one port, and one name or none";
	if (comm && (*comm == '*' || strpbrk(comm, "\\,") || strcmp(comm, SAFE(comm)) != 0))
		return "a rule's name must be plain text; give the start of it, and then *";
	if (!is_narrow && rule->roles == NP_RULE_CLIENT)
		return "a rule for clients needs a name, a unit or a container, or it would change "
		       "every client of the service";
	if (!rule->roles)
		rule->roles = NP_RULE_SERVER | (is_narrow ? NP_RULE_CLIENT : 0);
	rule_options(rule, text);
	rule->id = crc32(0, (const uint8_t *)text, strlen(text));
	return NULL;
}

bool rule_is_for(const struct rule *rule, enum role role, uint16_t port)
{
	return (rule->roles & (role == ROLE_SERVER ? NP_RULE_SERVER : NP_RULE_CLIENT)) &&
	       selection_has_port(&rule->selects, port);
}

const char *rule_misses(const struct rule *rule, const struct process *process,
			const struct endpoint *remote)
{
	const struct workload *workload = process->workload ?: &(const struct workload){};

	if (!selection_has_comm(&rule->selects, process->comm))
		return "the process has another name";
	if (remote && !selection_has_peer(&rule->selects, remote))
		return "the peer has another address";
	if (rule_place(rule) == NP_IN_CONTAINER && !text_starts(workload->container_id, rule->in))
		return "the process is not in that container";
	/* The sockets of a .socket unit are used by the processes of another. */
	if (strstr(rule->in, ".service") && strcmp(workload->unit, rule->in) != 0)
		return "the process is not in that unit";
	return NULL;
}

const char *rule_words(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
	static const char *const verbs[] = { NULL, "make to", "accept on", "make to or accept on" };
	static const char *const ends[] = { NULL, " at", " from", ", with" };
	char name[ITEM_SIZE], peers[RULE_TEXT_SIZE];

	*text = '\0';
	if (comm_of(rule, name))
		ADD("the connections that processes named '%s' %s", name, verbs[rule->roles]);
	else if (rule_place(rule) > NP_IN_HOST)
		ADD("the connections that processes %s", verbs[rule->roles]);
	else
		ADD("the connections that are accepted on");
	ADD(" port %u", rule->selects.ports[0]);
	if (selection_words(&rule->selects, LISTED_PEERS, peers, sizeof(peers)))
		ADD("%s %s", ends[rule->roles], peers);
	if (*rule->in)
		ADD(", in %s%s", rule_place(rule) == NP_IN_CONTAINER ? "container " : "",
		    rule_place(rule) == NP_IN_HOST ? "the host's own network" : rule->in);
	return text;
}

const char *rule_peers(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
	char peer[ITEM_SIZE];

	*text = '\0';
	for (size_t i = 0; i < rule->selects.peer_count; i++)
		ADD("%s%s", i ? "," : "", selection_item(&rule->selects, LISTED_PEERS, i, peer));
	return text;
}

static void word_add(char text[RULE_TEXT_SIZE], const char *word)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/";
	const char *quote = word[strspn(word, plain)] ? "'" : "";

	ADD("%s", quote);
	for (; *word; word++)
		if (*word == '\'')
			ADD("'\\''");
		else
			ADD("%c", *word);
	ADD("%s", quote);
}

/* Ids are made from this, so it must never change. */
const char *rule_options(const struct rule *rule, char text[RULE_TEXT_SIZE])
{
	char name[ITEM_SIZE], peers[RULE_TEXT_SIZE];

	snprintf(text, RULE_TEXT_SIZE, "--port %u", rule->selects.ports[0]);
	if (comm_of(rule, name)) {
		ADD(" --comm ");
		word_add(text, name);
	}
	if (*rule_peers(rule, peers))
		ADD(" --peer %s", peers);
	if ((rule->selects.comm_count || rule_place(rule) > NP_IN_HOST) && rule_role_name(rule))
		ADD(" --role %s", rule_role_name(rule));
	if (*rule->in)
		ADD(" --in %s", rule->in);
	return text;
}

const struct rule *rules_find(const struct rules *rules, uint32_t id)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->each[i].id == id)
			return &rules->each[i];
	return NULL;
}

bool rules_add(struct rules *rules, const struct rule *rule)
{
	if (!rules_find(rules, rule->id) && rules->count < NP_RULES)
		rules->each[rules->count++] = *rule;
	return rules_find(rules, rule->id);
}

void rules_remove(struct rules *rules, uint32_t id)
{
	size_t kept = 0;

	for (size_t i = 0; i < rules->count; i++)
		if (rules->each[i].id != id)
			rules->each[kept++] = rules->each[i];
	rules->count = kept;
}
