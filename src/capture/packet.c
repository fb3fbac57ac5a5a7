#include "capture/packet.h"

#include <net/ethernet.h>
#include <netinet/in.h>

#define MOST_LAYERS 32
#define TCP_HEADER_BYTES 20
#define TCP_FIELDS_BYTES 16 /* up to the window, which is the last that is needed */

/* What comes next. An EtherType stands for itself, and the rest lie above those. */
enum layer {
	LAYER_ETHERNET = 0x6558,
	LAYER_MPLS = 0x8847,
	LAYER_PPPOE = 0x8864,
	LAYER_QINQ = 0x88a8,
	LAYER_OLD_QINQ = 0x9100,
	LAYER_ERSPAN2 = 0x88be,
	LAYER_ERSPAN3 = 0x22eb,
	LAYER_IP = 0x10000, /* of either version */
	LAYER_NONE,
	LAYER_UNKNOWN_LINK,
	LAYER_PROTOCOL = 0x20000, /* plus IP's number for it */
	LAYER_LINK = 0x30000,	  /* plus a link type */
};

/* As a file has them. libpcap gives the first two of raw IP in place of the third. */
enum link_type {
	LINK_NULL,
	LINK_ETHERNET,
	LINK_RAW_12 = 12,
	LINK_RAW_14 = 14,
	LINK_RAW = 101,
	LINK_WIFI = 105,
	LINK_LOOP = 108,
	LINK_COOKED = 113,
	LINK_APPLE_PKTAP = 149,
	LINK_IPV4 = 228,
	LINK_IPV6,
	LINK_NFLOG = 239,
	LINK_PKTAP = 258,
	LINK_COOKED2 = 276,
};

struct cursor {
	const uint8_t *bytes;
	size_t kept, length; /* from the packet's start; a layer can shorten the second */
	size_t at;
	bool is_cut;
};

static uint32_t peek(struct cursor *cursor, size_t offset, size_t size)
{
	uint32_t value = 0;

	if (cursor->at + offset + size > cursor->kept) {
		cursor->is_cut = true;
		return 0;
	}
	for (size_t i = 0; i < size; i++)
		value = value << 8 | cursor->bytes[cursor->at + offset + i];
	return value;
}

static uint32_t pass(struct cursor *cursor, size_t size, uint32_t next)
{
	cursor->at += size;
	return next;
}

/* A length of 0 is that of a packet which the device was yet to cut up. */
static void length_limit(struct cursor *cursor, size_t header, size_t length)
{
	if (length)
		cursor->length = MIN(cursor->length, cursor->at + header + length);
}

static void address_read(struct cursor *cursor, size_t offset, size_t size, struct endpoint *end)
{
	*end = (struct endpoint){ .address = { [10] = 0xff, 0xff } };
	peek(cursor, offset + size - 1, 1);
	if (!cursor->is_cut)
		memcpy(end->address + sizeof(end->address) - size,
		       cursor->bytes + cursor->at + offset, size);
}

static uint32_t ip_read(struct cursor *cursor, struct packet *packet)
{
	uint32_t first = peek(cursor, 0, 1), header = (first & 15) * 4;

	if (first >> 4 == 6) {
		length_limit(cursor, 40, peek(cursor, 4, 2));
		address_read(cursor, 8, 16, &packet->source);
		address_read(cursor, 24, 16, &packet->destination);
		packet->ip_id = 0;
		return pass(cursor, 40, LAYER_PROTOCOL + peek(cursor, 6, 1));
	}
	if (first >> 4 != 4 || header < 20 || (peek(cursor, 6, 2) & 0x3fff)) /* a fragment */
		return LAYER_NONE;
	length_limit(cursor, 0, peek(cursor, 2, 2));
	address_read(cursor, 12, 4, &packet->source);
	address_read(cursor, 16, 4, &packet->destination);
	packet->ip_id = peek(cursor, 4, 2);
	return pass(cursor, header, LAYER_PROTOCOL + peek(cursor, 9, 1));
}

static uint32_t gre_read(struct cursor *cursor)
{
	uint32_t flags = peek(cursor, 0, 2), next = peek(cursor, 2, 2);

	/* The first kind of ERSPAN has no header, and differs from the second only by this. */
	if (next == LAYER_ERSPAN2 && !(flags & 0x1000))
		next = LAYER_ETHERNET;
	return pass(cursor, 4 + 4 * (size_t)__builtin_popcount(flags & 0xb000),
		    flags & 7 ? LAYER_NONE : next);
}

/* VXLAN, on its own port and on Linux's older one, and Geneve. */
static uint32_t udp_read(struct cursor *cursor)
{
	uint32_t port = peek(cursor, 2, 2);

	if (port == 4789 || port == 8472)
		return pass(cursor, 16, LAYER_ETHERNET);
	if (port == 6081)
		return pass(cursor, 16 + 4 * (size_t)(peek(cursor, 8, 1) & 63),
			    peek(cursor, 10, 2));
	return LAYER_NONE;
}

/* Attributes in the byte order of the host that captured, of which number 9 is the packet. */
static uint32_t nflog_read(struct cursor *cursor)
{
	for (cursor->at += 4; !cursor->is_cut;) {
		bool is_little = peek(cursor, 2, 1);
		uint32_t size = peek(cursor, is_little, 1) << 8 | peek(cursor, !is_little, 1);

		if (peek(cursor, 3 - is_little, 1) == 9) {
			cursor->length = SIZE_MAX; /* the log's length is not the packet's */
			return pass(cursor, 4, LAYER_IP);
		}
		cursor->at += roundup(MAX(size, 4), 4);
	}
	return LAYER_NONE;
}

/* A data frame that is not encrypted, whose header ends in SNAP and an EtherType. */
static uint32_t wifi_read(struct cursor *cursor)
{
	enum {
		TYPE = 0x0c,
		DATA = 0x08,
		QOS = 0x80,
		FOUR_ADDRESSES = 0x03,
		ORDER = 0x80,
		SNAP = 0xaaaa03
	};
	uint32_t kind = peek(cursor, 0, 1), flags = peek(cursor, 1, 1);
	size_t header = 24 + 6 * ((flags & FOUR_ADDRESSES) == FOUR_ADDRESSES);

	if (kind & QOS)
		header += flags & ORDER ? 6 : 2;
	if ((kind & TYPE) != DATA || peek(cursor, header, 3) != SNAP)
		return LAYER_NONE;
	return pass(cursor, header + 8, peek(cursor, header + 6, 2));
}

static uint32_t link_read(struct cursor *cursor, enum link_type type)
{
	switch (type) {
	case LINK_NULL:
	case LINK_LOOP:
		return pass(cursor, 4, LAYER_IP);
	case LINK_ETHERNET:
		return LAYER_ETHERNET;
	case LINK_RAW_12:
	case LINK_RAW_14:
	case LINK_RAW:
	case LINK_IPV4:
	case LINK_IPV6:
		return LAYER_IP;
	case LINK_WIFI:
		return wifi_read(cursor);
	case LINK_COOKED:
		return pass(cursor, 16, peek(cursor, 14, 2));
	case LINK_COOKED2:
		return pass(cursor, 20, peek(cursor, 0, 2));
	case LINK_APPLE_PKTAP:
	case LINK_PKTAP:
		return pass(cursor, __builtin_bswap32(peek(cursor, 0, 4)),
			    LAYER_LINK + __builtin_bswap16(peek(cursor, 8, 2)));
	case LINK_NFLOG:
		return nflog_read(cursor);
	}
	return LAYER_UNKNOWN_LINK;
}

static uint32_t layer_read(struct cursor *cursor, uint32_t layer, struct packet *packet)
{
	switch (layer) {
	case LAYER_ETHERNET:
		return pass(cursor, ETH_HLEN, peek(cursor, 12, 2));
	case ETHERTYPE_VLAN:
	case LAYER_QINQ:
	case LAYER_OLD_QINQ:
		return pass(cursor, 4, peek(cursor, 2, 2));
	case LAYER_MPLS:
		return pass(cursor, 4, peek(cursor, 2, 1) & 1 ? LAYER_IP : LAYER_MPLS);
	case LAYER_PPPOE:
		return pass(cursor, 8, peek(cursor, 6, 1) ? LAYER_NONE : LAYER_IP);
	case LAYER_ERSPAN2:
		return pass(cursor, 8, LAYER_ETHERNET);
	case LAYER_ERSPAN3:
		return pass(cursor, peek(cursor, 11, 1) & 1 ? 20 : 12, LAYER_ETHERNET);
	case ETHERTYPE_IP:
	case ETHERTYPE_IPV6:
	case LAYER_IP:
	case LAYER_PROTOCOL + IPPROTO_IPIP:
	case LAYER_PROTOCOL + IPPROTO_IPV6:
		return ip_read(cursor, packet);
	case LAYER_PROTOCOL + IPPROTO_HOPOPTS:
	case LAYER_PROTOCOL + IPPROTO_ROUTING:
	case LAYER_PROTOCOL + IPPROTO_DSTOPTS:
		return pass(cursor, 8 + 8 * (size_t)peek(cursor, 1, 1),
			    LAYER_PROTOCOL + peek(cursor, 0, 1));
	case LAYER_PROTOCOL + IPPROTO_GRE:
		return gre_read(cursor);
	case LAYER_PROTOCOL + IPPROTO_UDP:
		return udp_read(cursor);
	default:
		return layer >= LAYER_LINK ? link_read(cursor, layer - LAYER_LINK) : LAYER_NONE;
	}
}

/* Those that a short snap length has cut off read as absent. */
static void options_read(struct cursor *cursor, size_t end, struct packet *packet)
{
	enum { END, NOP, MSS, SCALE, SACK = 5, TIMESTAMPS = 8 };

	cursor->kept = MIN(cursor->kept, cursor->at + end);
	cursor->at += TCP_HEADER_BYTES;
	for (uint32_t kind; (kind = peek(cursor, 0, 1)) != END;) {
		if (kind == MSS)
			packet->mss = peek(cursor, 2, 2);
		else if (kind == SCALE)
			packet->scale = (int8_t)MIN(peek(cursor, 2, 1), 14);
		else if (kind == SACK)
			packet->has_sack = true;
		if (kind == TIMESTAMPS) {
			packet->stamp = peek(cursor, 2, 4);
			packet->echo = peek(cursor, 6, 4);
		}
		cursor->at += kind == NOP ? 1 : MAX(peek(cursor, 1, 1), 2);
	}
}

static enum packet_kind tcp_read(struct cursor *cursor, struct packet *packet)
{
	size_t header = (size_t)(peek(cursor, 12, 1) >> 4) * 4;

	if (cursor->at + TCP_FIELDS_BYTES > cursor->kept)
		return PACKET_CUT;
	if (header < TCP_HEADER_BYTES || cursor->at + header > cursor->length ||
	    cursor->length > INT32_MAX)
		return PACKET_OTHER;
	packet->source.port = peek(cursor, 0, 2);
	packet->destination.port = peek(cursor, 2, 2);
	packet->seq = peek(cursor, 4, 4);
	packet->ack = peek(cursor, 8, 4);
	packet->flags = peek(cursor, 13, 1);
	packet->window = peek(cursor, 14, 2);
	packet->bytes = cursor->length - cursor->at - header;
	packet->option_bytes = header - TCP_HEADER_BYTES;
	options_read(cursor, header, packet);
	return PACKET_TCP;
}

enum packet_kind packet_parse(int link_type, const uint8_t *bytes, size_t kept, size_t length,
			      struct packet *packet)
{
	struct cursor cursor = { bytes, kept, length, 0, false };
	uint32_t layer = LAYER_LINK + (uint16_t)link_type;

	*packet =
		(struct packet){ .time_ns = packet->time_ns, .frame = packet->frame, .scale = -1 };
	for (int i = 0; i < MOST_LAYERS && layer != LAYER_NONE; i++) {
		if (layer == LAYER_PROTOCOL + IPPROTO_TCP)
			return tcp_read(&cursor, packet);
		layer = layer_read(&cursor, layer, packet);
		if (cursor.is_cut)
			return kept < length ? PACKET_CUT : PACKET_OTHER;
		if (layer == LAYER_UNKNOWN_LINK)
			return PACKET_UNKNOWN_LINK;
	}
	return PACKET_OTHER;
}
