/*
 * One direction of a captured connection, and the rule for a stall in it: a segment (B), then a
 * bare ACK of everything (A) that was late, and the next data (N) as soon as that ACK can have
 * arrived.
 *
 * An end's loop is the shortest time from a packet towards it to its ACK. Less the loops, the times
 * are the same wherever the capture was taken.
 */
#pragma once

#include "capture/packet.h"

enum judgement { JUDGED_NOTHING, JUDGED_SUSPECT, JUDGED_STALL };

/* B, A and N, as far as they have come. */
struct episode {
	int64_t sent_ns, acked_ns, released_ns;
	uint32_t frames[3];
	uint32_t seq, ahead_bytes, bytes;
	uint32_t ack_stamp, peer_seq; /* of A */
	uint32_t room;		      /* in the window before A */
	bool had_short, had_overlap, is_pushed, echoes_ack;
	bool is_odd; /* N is one segment, and not of the size of this sender's full ones */
};

/* Zeroed, nothing of it has been seen. */
struct direction {
	bool is_seen, has_syn, has_data, has_fin, has_window;
	int8_t scale;
	uint16_t mss, ip_id;
	uint32_t first_seq, nxt, una;
	uint32_t window; /* that this end last offered, unscaled */
	int64_t loop_ns; /* this end's; 0 until it is known */

	/* What is in flight. */
	int64_t sent_ns;
	uint32_t frame, short_end, option_bytes;
	uint32_t unpushed_bytes; /* the most in a segment that did not end a write */
	bool is_troubled, has_overlap;

	/* What this sender did after late ACKs, and how often it had two short segments out. */
	uint32_t prompt, late, unrelated, overlaps;
	uint32_t sluggish; /* prompt, but fed, or slow enough for a relay or a program that polls */

	struct episode open; /* has an A, and no N yet */
	struct episode due;  /* has its N, and waits to see what follows */
};

/* What the rule needs from outside the direction. */
struct path {
	int64_t sender_loop_ns, receiver_loop_ns;
	int64_t tick_ns; /* of the capture's clock */
	uint32_t mss;
	bool is_fed; /* N may only pass on what another connection has just released */
};

/* Whether the packet has data that was not seen before, and that is no part of `due`. */
bool direction_moves_on(const struct direction *sender, const struct packet *packet);

void direction_send(struct direction *sender, const struct packet *packet, uint32_t mss);

/* A packet from the other end, whose `window` is still that of the packet before. */
void direction_acknowledge(struct direction *sender, struct direction *receiver,
			   const struct packet *packet);

/* Of `due`. `overlaps`: the next segment left without waiting for the ACK of N. */
enum judgement direction_judge(struct direction *sender, const struct path *path, bool overlaps);
