#include "fix/saved.h"

#include <json.h>
#include <sys/file.h>

#define VERSION 2 /* which added "in"; a file without one is written as 1 */
#define MOST_BYTES (1 << 20)
#define FRESH_FILE SAVED_FILE ".new"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool has_more_than_rules; /* of the file that was read last */

static bool is_roots_alone(const char *path)
{
	struct stat status;

	return stat(path, &status) || (!status.st_uid && !(status.st_mode & (S_IWGRP | S_IWOTH)));
}

/* On a file that others can't open, or any user could hold the lock for ever. */
bool saved_lock(void)
{
	int lock;

	umask(022);
	mkdir(SAVED_FOLDER, 0755);
	lock = open(SAVED_FOLDER "/lock", O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (lock >= 0 && !flock(lock, LOCK_EX))
		return true;
	log_error("nothing was changed: can't lock " SAVED_FOLDER
		  ": %s; rules are saved there, so it must be writable",
		  strerror(errno));
	return false;
}

static const char *text_of(json_object *value)
{
	const char *text =
		json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";

	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : "";
}

/* A key that is unknown may be one that narrows the rule, so it can't be passed over. */
static bool member_parse(struct rule *rule, const char *key, json_object *value)
{
	bool is_sound =
		json_object_is_type(value, json_type_array) && json_object_array_length(value);

	if (!strcmp(key, "port"))
		return json_object_is_type(value, json_type_int) &&
		       !selection_add_port(&rule->selects, json_object_get_string(value));
	if (!strcmp(key, "comm"))
		return !selection_add_comm(&rule->selects, text_of(value));
	if (!strcmp(key, "in"))
		return snprintf(rule->in, sizeof(rule->in), "%s", text_of(value)) <
			       (int)sizeof(rule->in) &&
		       *rule->in;
	if (!strcmp(key, "role")) {
		rule->roles = rule_role_parse(text_of(value));
		return rule->roles;
	}
	for (size_t i = 0; is_sound && i < json_object_array_length(value); i++)
		is_sound = !selection_add_peer(&rule->selects,
					       text_of(json_object_array_get_idx(value, i)));
	return is_sound && !strcmp(key, "peers");
}

static const char *rule_parse(json_object *object, struct rules *rules)
{
	struct rule rule = {};
	json_object_iter member;

	if (!json_object_is_type(object, json_type_object))
		return "a rule is not an object";
	json_object_object_foreachC(object, member)
		if (!member_parse(&rule, member.key, member.val))
			return "a rule has something other than a valid port, comm, peers, role "
			       "and in";
	return rule_complete(&rule)
		       ?: rules_add(rules, &rule) ? NULL
						  : "it has more than 128 rules";
}

/* A comment, or a key that is there twice, leaves more of these in the text than in its value. */
static size_t marks_count(const char *text)
{
	size_t count = 0;

	for (; (text = strpbrk(text, ":/")); text++)
		count++;
	return count;
}

const char *saved_parse(const char *text, size_t length, struct rules *rules)
{
	size_t skipped = text_starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	json_tokener *tokener = must(json_tokener_new());
	json_object *root, *list, *version;
	const char *problem = NULL;

	root = json_tokener_parse_ex(tokener, text + skipped, (int)(length - skipped));
	list = json_object_object_get(root, "rules");
	version = json_object_object_get(root, "version");
	rules->count = 0;
	if (!root || json_tokener_get_parse_end(tokener) != length - skipped)
		problem = "it is not whole JSON in UTF-8";
	else if (json_object_is_type(version, json_type_int) &&
		 json_object_get_int(version) > VERSION)
		problem = "a newer nagleprobe wrote it, and is needed to read it";
	else if (json_object_get_int(version) < 1 || !json_object_is_type(list, json_type_array))
		problem = "it lacks its version or its list of rules";
	for (size_t i = 0; !problem && i < json_object_array_length(list); i++)
		problem = rule_parse(json_object_array_get_idx(list, i), rules);
	has_more_than_rules =
		!problem && marks_count(text) != marks_count(json_object_to_json_string(root));
	has_more_than_rules |= !problem && json_object_object_length(root) != 2;
	json_object_put(root);
	json_tokener_free(tokener);
	return problem;
}

bool saved_read(struct rules *rules, char problem[RULE_TEXT_SIZE])
{
	AUTO_FD fd = open(SAVED_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char *text = xalloc(MOST_BYTES + 1);
	ssize_t length = fd < 0 ? -1 : read(fd, text, MOST_BYTES);
	const char *flaw = NULL;

	rules->count = 0;
	*problem = '\0';
	if (length >= 0)
		flaw = length == MOST_BYTES ? "it is over 1 MiB" : saved_parse(text, length, rules);
	else if (errno != ENOENT)
		flaw = strerror(errno);
	if (!is_roots_alone(SAVED_FOLDER) || !is_roots_alone(SAVED_FILE))
		snprintf(problem, RULE_TEXT_SIZE,
			 "users other than root can change " SAVED_FILE
			 "; check it, then run: chown -R root: " SAVED_FOLDER
			 "; chmod -R go-w " SAVED_FOLDER);
	else if (flaw)
		snprintf(problem, RULE_TEXT_SIZE,
			 "can't read " SAVED_FILE ": %s. It is left as it is; mend it, or move it "
			 "away and add the rules again",
			 flaw);
	if (*problem)
		rules->count = 0;
	free(text);
	return !*problem;
}

static json_object *rule_json(const struct rule *rule)
{
	json_object *object = must(json_object_new_object()), *peers = NULL;
	char item[ITEM_SIZE];

	json_object_object_add(object, "port", json_object_new_int(rule->selects.ports[0]));
	if (rule->selects.comm_count)
		json_object_object_add(object, "comm",
				       must(json_object_new_string(selection_item(
					       &rule->selects, LISTED_COMMS, 0, item))));
	for (size_t i = 0; i < rule->selects.peer_count; i++) {
		if (!i)
			json_object_object_add(object, "peers",
					       peers = must(json_object_new_array()));
		json_object_array_add(peers, json_object_new_string(selection_item(
						     &rule->selects, LISTED_PEERS, i, item)));
	}
	if (*rule->in)
		json_object_object_add(object, "in", json_object_new_string(rule->in));
	if (rule_role_name(rule))
		json_object_object_add(object, "role",
				       json_object_new_string(rule_role_name(rule)));
	return object;
}

static bool file_replace(json_object *root)
{
	AUTO_FD fd = open(FRESH_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
	bool is_whole = fd >= 0 &&
			dprintf(fd, "%s\n",
				json_object_to_json_string_ext(
					root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
						      JSON_C_TO_STRING_NOSLASHESCAPE)) > 0 &&
			!fsync(fd) && !rename(FRESH_FILE, SAVED_FILE);

	if (!is_whole) {
		log_error("can't save " SAVED_FILE
			  ": %s; it is as it was. Make room there, and run this again",
			  strerror(errno));
		unlink(FRESH_FILE);
	}
	return is_whole;
}

bool saved_write(const struct rules *rules)
{
	bool is_link = readlink(SAVED_FILE, &(char){ 0 }, 1) >= 0, is_saved;
	json_object *root, *list;
	AUTO_FD folder = open(SAVED_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int version = 1;

	if (is_link || has_more_than_rules) {
		log_error(SAVED_FILE " %s, so it is left as it is; edit it yourself, and run "
				     "'nagleprobe fix --restore'",
			  is_link ? "is a symbolic link, to a file that something else may manage"
				  : "has a comment or a key that saving would drop");
		return false;
	}
	root = must(json_object_new_object()), list = must(json_object_new_array());
	for (size_t i = 0; i < rules->count; i++)
		version = *rules->each[i].in ? VERSION : version;
	json_object_object_add(root, "version", json_object_new_int(version));
	json_object_object_add(root, "rules", list);
	for (size_t i = 0; i < rules->count; i++)
		json_object_array_add(list, rule_json(&rules->each[i]));
	/* No rules need no file, and so no room on the disk. */
	is_saved =
		(!rules->count && (!unlink(SAVED_FILE) || errno == ENOENT)) || file_replace(root);
	fsync(folder);
	json_object_put(root);
	return is_saved;
}
