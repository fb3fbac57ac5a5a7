/* The rules that are in force: one pinned link, from which all else is found. */
#ifndef NP_FIX_ENFORCE_H
#define NP_FIX_ENFORCE_H

#include "fix/rule.h"

/* Whether this host can have rules. If not, says why and what to do instead. Changes nothing. */
bool enforce_is_possible(void);

/* As the kernel has them, with their counts. Returns NULL, or why it gave none. */
const char *enforce_read(struct rules *rules);

/* Puts exactly these in force, at once or not at all. False after a message. */
bool enforce_write(const struct rules *rules);

/* For sockets that were open before their rule. */
void enforce_count(uint32_t id, uint64_t sockets);
void enforce_name_listener(int socket, const struct endpoint *local, const struct rule *rule);

#endif
