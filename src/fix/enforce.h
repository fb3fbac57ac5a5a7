/* The rules as the kernel has them: in force, or only loaded, to be asked about open sockets. */
#pragma once

#include "fix/sweep.h"

/* Whether this host can have rules. If not, says why and what to do instead. Changes nothing. */
bool enforce_is_possible(void);

/* As the kernel has them, with their counts. Returns NULL, or why it gave none. */
const char *enforce_read(struct rules *rules);

/* Puts exactly these in force, at once or not at all. False after a message. */
bool enforce_write(const struct rules *rules);

/* For sockets that were open before their rule. */
void enforce_count(uint32_t id, uint64_t sockets);

/* Visits the open connections that the rules match. False if the kernel could not be asked. */
bool enforce_each_open(const struct rules *rules, bool by_any_name, swept_fn *visit, void *context);
