/* Finds the TCP header in a packet, through links and tunnels. It never looks past that header. */
#pragma once

#include "record/stream.h"

enum { TCP_FIN = 1, TCP_SYN = 2, TCP_RST = 4, TCP_PSH = 8, TCP_ACK = 16 };

struct packet {
	int64_t time_ns;
	uint32_t frame;
	struct endpoint source, destination;
	uint32_t seq, ack;
	uint32_t bytes;	      /* of data, on the wire */
	uint32_t stamp, echo; /* the timestamp option; 0 without it */
	uint16_t window;
	uint16_t mss;
	uint16_t ip_id;
	uint8_t flags;
	uint8_t option_bytes;
	int8_t scale; /* -1 if there is no such option, or it was cut off */
	bool has_sack;
};

enum packet_kind { PACKET_TCP, PACKET_OTHER, PACKET_CUT, PACKET_UNKNOWN_LINK, PACKET_KINDS };

/* `kept` of the packet's `length` bytes are there. Leaves its time and its frame as they are. */
enum packet_kind packet_parse(int link_type, const uint8_t *bytes, size_t kept, size_t length,
			      struct packet *packet);

/* Past these, the one that has been still for longest is dropped. */
#define OPEN_CONNECTIONS 65536

struct connections;

/* Counts connections, and those that were dropped while in use, in `summary`. */
struct connections *connections_new(struct sink *sink, struct summary *summary);
void connections_add(struct connections *all, const struct packet *packet);

/* Sends what is left, and frees the table. */
void connections_finish(struct connections *all);
