/* A rule: which connections get TCP_NODELAY. No I/O. */
#pragma once

#include "record/selection.h"
#include "rules.h"

#define RULE_TEXT_SIZE 1024

struct rule {
	struct np_selection selects;		    /* one port, and one name or none */
	char in[NP_PLACE_WORDS * sizeof(uint64_t)]; /* as given to --in, or "" */
	uint32_t roles;				    /* NP_RULE_ flags */
	uint32_t id;
	uint64_t changed; /* sockets */
};

struct rules {
	size_t count;
	struct rule each[NP_RULES];
};

/*
 * Checks a rule whose `selects` is set, and gives it its id: the same on every host. Without a
 * name, a unit or a container, its `roles` can only be the server's. Returns NULL, or what is wrong
 * with it.
 */
const char *rule_complete(struct rule *rule);

/* Returns -1 if `in` is none of them. */
int rule_place(const struct rule *rule);

/* Both roles have no name. */
const char *rule_role_name(const struct rule *rule);
uint32_t rule_role_parse(const char *name);

/* Why it does not cover this end, as far as its record shows; NULL if it may. */
const char *rule_misses(const struct rule *rule, const struct process *process,
			const struct endpoint *remote);
bool rule_is_for(const struct rule *rule, enum role role, uint16_t port);

/* "the connections that processes named 'job' make to port 7000 at 10.0.0.7" */
const char *rule_words(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* "10.0.0.7,fd00::7", or "". */
const char *rule_peers(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* The options of `fix --add` that make it, quoted for a shell. */
const char *rule_options(const struct rule *rule, char text[RULE_TEXT_SIZE]);

const struct rule *rules_find(const struct rules *rules, uint32_t id);

/* One that is there already stays as it is. False if there is no room. */
bool rules_add(struct rules *rules, const struct rule *rule);
void rules_remove(struct rules *rules, uint32_t id);

/* One of those texts, in room that lasts to the end of the block. */
#define RULE(text, rule) rule_##text(rule, (char[RULE_TEXT_SIZE]){})
