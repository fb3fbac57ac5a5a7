/* The file of rules. docs/fix.md has its format. */
#pragma once

#include "fix/rule.h"

#define SAVED_FOLDER "/var/lib/nagleprobe"
#define SAVED_FILE SAVED_FOLDER "/rules.json"

/* Waits until no other run is changing the rules. That lasts until exit. False after a message. */
bool saved_lock(void);

/* No file is no rules. False, with the cause and the remedy in `problem`, for one that is bad. */
bool saved_read(struct rules *rules, char problem[RULE_TEXT_SIZE]);

/* The same for the text of such a file. Returns NULL, or what is wrong with it. */
const char *saved_parse(const char *text, size_t length, struct rules *rules);

/* Replaces the file whole or not at all. False after a message. */
bool saved_write(const struct rules *rules);
