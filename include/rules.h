/* The rules of `fix`, as the kernel side has them. */
#ifndef NP_RULES_H
#define NP_RULES_H

#include "control.h"

#define NP_RULES 128
#define NP_RULE_CLIENT 1 /* the connections that a program makes to the port */
#define NP_RULE_SERVER 2 /* ...and those that it accepts there */

/*
 * This is pinned, and so outlives the program that wrote it. With any change to its bytes, raise
 * NP_RULE_LAYOUT.
 */
#define NP_RULE_LAYOUT 0
#define NP_RULE_LIST 16

struct np_rule {
	struct np_pattern comms[NP_RULE_LIST], peers[NP_RULE_LIST]; /* one name, or none */
	__u16 ports[NP_RULE_LIST];				    /* one */
	__u8 comm_count, peer_count, port_count;
	__u32 layout;
	__u32 roles;
	__u32 id;
	__u64 changed; /* sockets */
};

_Static_assert(sizeof(struct np_rule) == 1080, "raise NP_RULE_LAYOUT");

/* A wildcard address is all zeros, in either family. */
struct np_listener_key {
	__u64 netns; /* its cookie */
	__u32 address[4];
	__u64 port;
};

struct np_listener {
	__u64 socket;  /* 0 if it was open before the rules were */
	__u64 comm[2]; /* of the process that opened it, or that was since seen to wait on it */
};

#endif
