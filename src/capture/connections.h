/* Follows the connections of a capture, in bounded memory, and makes records of them. */
#pragma once

#include "capture/packet.h"
#include "record/stream.h"

/* Past these, the one that has been still for longest is dropped. */
#define OPEN_CONNECTIONS 65536

struct connections;

/* Counts connections, and those that were dropped while in use, in `summary`. */
struct connections *connections_new(struct sink *sink, struct summary *summary);
void connections_add(struct connections *all, const struct packet *packet);

/* Sends what is left, and frees the table. */
void connections_finish(struct connections *all);
