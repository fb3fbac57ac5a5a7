/* Turns a packet capture into the records of one run. */
#pragma once

#include "os/unzip.h"
#include "record/stream.h"

/* Whether the file starts as a pcap or a pcapng does. It reads nothing away. */
bool capture_is_next(struct unzip *file);

/* Sends a start, the records and a summary. Returns false after a message. */
bool capture_read(struct unzip *file, const char *name, struct sink *sink);
