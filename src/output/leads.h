/* Where to look besides stalls: other waits, slow services, and where calls leave the host. */
#ifndef NP_OUTPUT_LEADS_H
#define NP_OUTPUT_LEADS_H

#include "record/finding.h"

/* Starts as NULL. */
struct leads;

/* Takes a record of any type. */
void leads_add(struct leads **leads, const struct record *record);
void leads_free(struct leads **leads);

/* Takes a heading, or an item below it. The text is not escaped. */
typedef void lead_fn(void *context, bool is_item, const char *text);

/* Slow services, and those that were followed, are told of only if nothing else was found. */
void leads_tell(struct leads **leads, const struct summary *summary, lead_fn *tell, void *context);

/* " That rules out...", or "" if the trace can't. */
const char *leads_ruled_out(const struct summary *summary, char text[SENTENCE_SIZE]);

#endif
