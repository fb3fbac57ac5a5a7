/* What --port, --comm and --peer select, in a trace and in a report alike. */
#pragma once

#include "control.h"
#include "record/model.h"

/* Each adds one item to its list, and returns NULL, or what the item should have been. */
const char *selection_add_comm(struct np_selection *selection, const char *name);
const char *selection_add_port(struct np_selection *selection, const char *number);
const char *selection_add_peer(struct np_selection *selection, const char *network);

/* `comm` is spelled as in a record. */
bool selection_has_comm(const struct np_selection *selection, const char *comm);
bool selection_has_port(const struct np_selection *selection, uint16_t port);
bool selection_has_peer(const struct np_selection *selection, const struct endpoint *remote);

enum listed { LISTED_COMMS, LISTED_PORTS, LISTED_PEERS };

#define ITEM_SIZE (NAME_SIZE + 1)

size_t selection_count(const struct np_selection *selection, enum listed listed);

/* As it would be given. */
const char *selection_item(const struct np_selection *selection, enum listed listed, size_t index,
			   char text[ITEM_SIZE]);

/* "php* or nginx"; NULL for an empty list. */
const char *selection_words(const struct np_selection *selection, enum listed listed, char *text,
			    size_t size);
