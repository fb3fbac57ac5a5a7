/* The rules of `fix`, as the kernel side has them. */
#pragma once

#include "control.h"

#define NP_RULES 128
#define NP_RULE_CLIENT 1 /* the connections that a program makes to the port */
#define NP_RULE_SERVER 2 /* ...and those that it accepts there */

/*
 * This is pinned, and so outlives the program that wrote it. With any change to its bytes, raise
 * NP_RULE_LAYOUT.
 */
#define NP_RULE_LAYOUT 1
#define NP_RULE_LIST 16
#define NP_PLACE_WORDS 16

enum np_place { NP_ANYWHERE, NP_IN_HOST, NP_IN_UNIT, NP_IN_CONTAINER };

/* Layout 0 had zeros from `place` to `unused`, and so reads as a rule for anywhere. */
struct np_rule {
	struct np_pattern comm;
	__u64 place, in[NP_PLACE_WORDS]; /* a unit's name, or the start of a container's id */
	struct np_pattern container;
	__u64 adopted[2]; /* by family, the last listener that its process waited on */
	__u64 unused[37];
	struct np_pattern peers[NP_RULE_LIST];
	__u16 port, unused_ports[NP_RULE_LIST - 1];
	__u8 comm_count, peer_count;
	__u32 layout;
	__u32 roles;
	__u32 id;
	__u64 changed; /* sockets */
};

_Static_assert(sizeof(struct np_rule) == 1080, "raise NP_RULE_LAYOUT");

/* Kept in a listener, from which each connection that it accepts gets a copy. */
struct np_listener {
	__u64 socket;
	__u64 id;      /* an address is used again, and a time is not */
	__u64 comm[2]; /* of the process that opened it */
};

/* What rules are matched against. */
struct np_question {
	__u64 socket;
	__u64 comm[2];
	__u64 remote[2];
	__u64 listener; /* its id */
	__u32 port, role;
	__u32 any_name, any_peer;
	__u32 family;
};
