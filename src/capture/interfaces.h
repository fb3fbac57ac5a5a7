/*
 * Lets libpcap read a capture that may be compressed, and a pcapng whose interfaces or sections
 * differ. It refuses those, so it gets one section at a time and is told that all interfaces are
 * alike. Each one's real link type is kept here.
 */
#pragma once

#include "os/unzip.h"

struct interfaces;

/* For free(), which leaves `file` open. */
struct interfaces *interfaces_new(struct unzip *file);

/* Returns the stream for libpcap, which ends where the next section begins. */
FILE *interfaces_open(struct interfaces *interfaces);

/* That of the packet which libpcap has just read; -1 if the file is no pcapng. */
int interfaces_link_type(const struct interfaces *interfaces);

/* The blocks so far that are no packets, but that Wireshark numbers as frames. */
uint32_t interfaces_other_frames(const struct interfaces *interfaces);
