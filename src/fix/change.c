#include "fix/change.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fix/enforce.h"
#include "fix/saved.h"
#include "record/names.h"
#include "record/words.h"

#define BOOT_UNIT "sysinit.target.wants/nagleprobe-fix.service"
#define MOST_WARNINGS 20

/* Too large for the stack, and a run makes one change. */
static struct rules saved, in_force, chosen;

struct tally {
	FILE *said;
	uint64_t sockets, by_rule[NP_RULES];
};

static bool is_root(void)
{
	if (geteuid())
		log_error("nothing was changed: only root can change rules; run it with sudo");
	return !geteuid();
}

static bool saved_load(void)
{
	char problem[RULE_TEXT_SIZE];

	if (!saved_read(&saved, problem))
		log_error("%s", problem);
	return !*problem;
}

static bool in_force_load(void)
{
	const char *problem = enforce_read(&in_force);

	if (problem)
		log_error("nothing was changed: %s", problem);
	return !problem;
}

bool change_is_possible(void)
{
	return is_root() && enforce_is_possible() && saved_load();
}

static bool has_option(int socket)
{
	socklen_t size = sizeof(int);
	int value = 0;

	return !getsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &value, &size) && value;
}

#define SOCKET_WORDS(swept)                                                                        \
	FORMAT("%s > %s of %s", ENDPOINT(&(swept)->socket->local),                                 \
	       ENDPOINT(&(swept)->socket->remote), SAFE(WORDS(process, &(swept)->process)))

/* The listener itself stays as it is, or it would pass the option on after an undo. */
static bool socket_cure(void *context, struct swept *swept)
{
	struct tally *tally = context;

	if (swept->copy < 0) {
		if (tally->sockets++ < MOST_WARNINGS)
			log_warning("can't reach the open socket %s: %s; restart that program",
				    SOCKET_WORDS(swept), strerror(-swept->copy));
	} else if (!has_option(swept->copy) &&
		   !setsockopt(swept->copy, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int))) {
		tally->by_rule[rules_find(&chosen, swept->rule->id) - chosen.each]++;
	}
	return true;
}

static void chosen_cure(FILE *said, bool is_new)
{
	struct tally tally = { .said = said };

	enforce_each_open(&chosen, false, socket_cure, &tally);
	for (size_t i = 0; i < chosen.count; i++) {
		const struct rule *rule = &chosen.each[i];

		enforce_count(rule->id, tally.by_rule[i]);
		fprintf(said, "Rule %08x is in force: TCP_NODELAY on %s.\n", rule->id,
			RULE(words, rule));
		if (!is_new)
			continue;
		fprintf(said,
			"  Changed  %lu open connection%s. No new one has been seen to get it "
			"yet\n",
			tally.by_rule[i], words_plural(tally.by_rule[i]));
		fprintf(said, "  Check    sudo nagleprobe --port %u -d 10s\n",
			rule->selects.ports[0]);
		fprintf(said, "  Undo     sudo nagleprobe fix --undo %08x\n", rule->id);
		fprintf(said, "  Copy     sudo nagleprobe fix --add %s\n", RULE(options, rule));
	}
}

static int chosen_foretell(const char *what, FILE *said)
{
	for (size_t i = 0; i < chosen.count; i++)
		fprintf(said, "Would %s rule %08x: TCP_NODELAY on %s.\n", what, chosen.each[i].id,
			RULE(words, &chosen.each[i]));
	return EXIT_DONE;
}

static bool boot_restores(void)
{
	return !access("/etc/systemd/system/" BOOT_UNIT, F_OK) ||
	       !access("/lib/systemd/system/" BOOT_UNIT, F_OK) ||
	       !access("/usr/lib/systemd/system/" BOOT_UNIT, F_OK) ||
	       !access("/usr/local/lib/systemd/system/" BOOT_UNIT, F_OK);
}

/* Saved first: a crash then leaves a rule that is not yet in force, and never one that is lost. */
int change_add(const struct rules *added, bool dry_run, FILE *said)
{
	size_t saved_before;

	if (!change_is_possible() || (!dry_run && !(saved_lock() && saved_load())) ||
	    !in_force_load())
		return EXIT_FAILED;
	chosen = *added;
	saved_before = saved.count;
	for (size_t i = 0; i < chosen.count; i++) {
		if (!rules_add(&saved, &chosen.each[i]) || !rules_add(&in_force, &chosen.each[i])) {
			log_error("nothing was changed: the limit is %d rules; --undo some",
				  NP_RULES);
			return EXIT_FAILED;
		}
	}
	if (dry_run)
		return chosen_foretell("add", said);
	if (saved.count > saved_before && !saved_write(&saved))
		return EXIT_FAILED;
	if (!enforce_write(&in_force)) {
		saved.count = saved_before;
		saved_write(&saved);
		return EXIT_FAILED;
	}
	chosen_cure(said, true);
	if (!boot_restores())
		fputs("To outlast a reboot, it needs 'nagleprobe fix --restore' at boot. The "
		      "package has a unit for that, which is not installed here.\n",
		      said);
	return EXIT_DONE;
}

/* Also where the same rules are in force, since their program may be that of an earlier release. */
int change_restore(bool dry_run, FILE *said)
{
	if (!is_root() || (!dry_run && !saved_lock()) || !saved_load() || !in_force_load() ||
	    (saved.count && !enforce_is_possible()))
		return EXIT_FAILED;
	chosen = saved;
	for (size_t i = 0; i < saved.count; i++) {
		const struct rule *known = rules_find(&in_force, saved.each[i].id);

		saved.each[i].changed = known ? known->changed : 0;
	}
	if (!saved.count)
		fputs("No rules are saved.\n", said);
	if (dry_run)
		return chosen_foretell("put in force", said);
	if (!enforce_write(&saved))
		return EXIT_FAILED;
	chosen_cure(said, false);
	return EXIT_DONE;
}

/* Whatever its process is called by now. */
static bool socket_list(void *context, struct swept *swept)
{
	struct tally *tally = context;

	if (swept->copy >= 0 && !has_option(swept->copy))
		return true;
	if (!tally->sockets++)
		fputs("These open sockets keep TCP_NODELAY until they close; some may have set it "
		      "themselves:\n",
		      tally->said);
	fprintf(tally->said, "  %s\n", SOCKET_WORDS(swept));
	return true;
}

static void chosen_take(struct rules *from, const char *id)
{
	for (size_t i = from->count; i--;) {
		if (!strcmp(id, "all") || !strcasecmp(id, FORMAT("%08x", from->each[i].id))) {
			rules_add(&chosen, &from->each[i]);
			rules_remove(from, from->each[i].id);
		}
	}
}

/* The kernel first, so that neither a full disk nor a damaged file keeps a rule in force. */
int change_undo(const char *id, bool dry_run, FILE *said)
{
	struct tally tally = { .said = said };
	size_t was_in_force, was_saved;
	bool is_sound;

	if (!is_root() || (!dry_run && !access(SAVED_FOLDER, F_OK) && !saved_lock()) ||
	    !in_force_load())
		return EXIT_FAILED;
	is_sound = saved_load();
	was_in_force = in_force.count;
	was_saved = saved.count;
	chosen_take(&in_force, id);
	chosen_take(&saved, id);
	if (is_sound && !chosen.count && strcmp(id, "all") != 0) {
		log_error("there is no rule '%s'; 'nagleprobe fix --list' has their ids", id);
		return EXIT_FAILED;
	}
	if (dry_run)
		return chosen_foretell("remove", said);
	if ((in_force.count < was_in_force || !in_force.count) && !enforce_write(&in_force))
		return EXIT_FAILED;
	is_sound = is_sound && (saved.count == was_saved || saved_write(&saved));
	for (size_t i = 0; i < chosen.count; i++)
		fprintf(said, "%s rule %08x: TCP_NODELAY on %s.\n",
			is_sound ? "Removed" : "Stopped, but did not remove,", chosen.each[i].id,
			RULE(words, &chosen.each[i]));
	if (enforce_each_open(&chosen, true, socket_list, &tally) && !tally.sockets)
		fputs("No open socket keeps the option.\n", said);
	if (!chosen.count && is_sound)
		fputs("There are no rules.\n", said);
	return is_sound ? EXIT_DONE : EXIT_FAILED;
}
