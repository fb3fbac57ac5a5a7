#include "workload/workload.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"

/* Kubernetes makes names from an alphabet with no vowel, and spells a hash's digits in it. */
#define RANDOM_ALPHABET "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LEN 5
#define HASH_ALPHABET "456789bcdf"
#define HASH_MIN_LEN 6
#define HASH_MAX_LEN 10
#define GENERATED_NAME_MAX 63
#define CRON_MINUTE_LEN 8
#define INDEX_MAX_LEN 5

static bool made_of(const char *text, const char *alphabet)
{
	return text[0] && !text[strspn(text, alphabet)];
}

/* Removes a last "-WORD" of this alphabet and length, and returns WORD. */
static const char *cut_word(char *name, const char *alphabet, size_t shortest, size_t longest)
{
	char *dash = strrchr(name, '-');

	if (!dash || dash == name || !made_of(dash + 1, alphabet) || strlen(dash + 1) < shortest ||
	    strlen(dash + 1) > longest)
		return NULL;
	*dash = '\0';
	return dash + 1;
}

/* A long prefix is cut short to make room for the random part, and loses its dash. */
static bool cut_crowded_random(char *pod)
{
	char *random = pod + GENERATED_NAME_MAX - RANDOM_LEN;

	if (strlen(pod) != GENERATED_NAME_MAX || !made_of(random, RANDOM_ALPHABET))
		return false;
	*random = '\0';
	return true;
}

/*
 * Deployment: NAME-HASH-RANDOM. CronJob: NAME-MINUTE-RANDOM. StatefulSet: NAME-ORDINAL. An Indexed
 * Job has -INDEX before the random part.
 */
static void name_pod(const char *pod, struct workload_name *name)
{
	const char *hash = NULL;

	snprintf(name->owner, sizeof(name->owner), "%s", pod);
	if (cut_word(name->owner, RANDOM_ALPHABET, RANDOM_LEN, RANDOM_LEN)) {
		if (!cut_word(name->owner, DIGITS, 1, INDEX_MAX_LEN))
			hash = cut_word(name->owner, HASH_ALPHABET, HASH_MIN_LEN, HASH_MAX_LEN);
	} else if (cut_crowded_random(name->owner)) {
		hash = cut_word(name->owner, HASH_ALPHABET, 1, HASH_MAX_LEN);
	} else if (cut_word(name->owner, DIGITS, 1, RANDOM_LEN - 1)) {
		return;
	}
	if (hash)
		snprintf(name->revision, sizeof(name->revision), "%s", hash);
	else
		cut_word(name->owner, DIGITS, CRON_MINUTE_LEN, CRON_MINUTE_LEN);
}

/* A counter, a PID or random digits, perhaps after one letter: 4, c1, u17, r3fa9... */
static bool is_serial(const char *word)
{
	return strpbrk(word, DIGITS) && (made_of(word, HEX) || made_of(word + 1, HEX));
}

/* With Accept=yes an instance is a counter and then the connection's addresses, or PID and UID. */
static bool is_connection(const char *instance)
{
	size_t counter = strspn(instance, DIGITS);

	return counter && instance[counter] == '-' &&
	       (strchr(instance, ':') || made_of(instance, DIGITS "-_"));
}

static void name_unit(const char *unit, struct workload_name *name)
{
	const char *type = strrchr(unit, '.');
	char *stem = name->unit, *mark;
	bool transient;

	if (!type)
		return;
	transient = !strcmp(type, ".scope") || !strncmp(unit, "run-", strlen("run-"));
	snprintf(stem, sizeof(name->unit), "%.*s", (int)(type - unit), unit);
	mark = strchr(stem, '@');
	if (mark && is_connection(mark + 1))
		mark[1] = '\0';
	while (transient && (mark = strrchr(stem, '-')) && is_serial(mark + 1))
		*mark = '\0';
	/* A scope, or what systemd-run made up, says nothing about the program in it. */
	if (strcmp(type, ".scope") != 0 && strcmp(stem, "run") != 0)
		snprintf(name->owner, sizeof(name->owner), "%s", stem);
	text_append(stem, sizeof(name->unit), "%s", type);
}

void workload_name(const struct workload *workload, struct workload_name *name)
{
	memset(name, 0, sizeof(*name));
	name_unit(workload->unit, name);
	if (workload->pod[0])
		name_pod(workload->pod, name);
}
