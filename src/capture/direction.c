#include "capture/direction.h"

#define USUAL_SCALE 7
#define SMALLEST_BUFFER 2048
#define USUAL_MSS 1460
#define A_HABIT 3
#define BY_CHANCE 8 /* times as many late ACKs with no release after them */

static bool is_new(const struct direction *sender, const struct packet *packet)
{
	return packet->bytes &&
	       (!sender->is_seen || seq_after(packet->seq + packet->bytes, sender->nxt));
}

/* What leaves together with N, before anything has acknowledged it. */
static bool is_in_burst(const struct direction *sender, const struct packet *packet)
{
	return sender->due.bytes && !sender->due.is_pushed && sender->una == sender->due.seq &&
	       packet->time_ns - sender->due.released_ns <= NS(BURST_US);
}

bool direction_moves_on(const struct direction *sender, const struct packet *packet)
{
	return is_new(sender, packet) && !is_in_burst(sender, packet);
}

static void release_note(struct direction *sender, const struct packet *packet)
{
	const struct episode *open = &sender->open;

	if (is_in_burst(sender, packet)) {
		sender->due.bytes += packet->bytes;
		sender->due.is_odd = false;
		sender->due.is_pushed = packet->flags & TCP_PSH;
	} else if (open->frames[1] && packet->seq == open->seq && !(packet->flags & TCP_FIN) &&
		   !seq_after(packet->ack, open->peer_seq)) {
		sender->due = *open;
		sender->due.released_ns = packet->time_ns;
		sender->due.frames[2] = packet->frame;
		sender->due.bytes = packet->bytes;
		sender->due.is_odd = open->had_short && packet->bytes != sender->unpushed_bytes;
		sender->due.is_pushed = packet->flags & TCP_PSH;
		sender->due.echoes_ack = !packet->echo || !open->ack_stamp ||
					 !seq_after(open->ack_stamp, packet->echo);
	}
	sender->open = (struct episode){};
}

static void data_note(struct direction *sender, const struct packet *packet, uint32_t mss)
{
	uint32_t end = packet->seq + packet->bytes;

	release_note(sender, packet);
	if (sender->una == sender->nxt)
		sender->is_troubled = sender->has_overlap = false;
	sender->is_troubled |= packet->seq != sender->nxt;
	if (packet->bytes % mss) {
		bool overlaps = seq_after(sender->short_end, sender->una) && packet->bytes < mss;

		sender->overlaps += overlaps;
		sender->has_overlap |= overlaps;
		sender->short_end = end;
	}
	if (!(packet->flags & TCP_PSH))
		sender->unpushed_bytes = MAX(sender->unpushed_bytes, packet->bytes);
	sender->has_data = true;
	sender->nxt = end;
	sender->sent_ns = packet->time_ns;
	sender->frame = packet->frame;
	sender->ip_id = packet->ip_id;
}

void direction_send(struct direction *sender, const struct packet *packet, uint32_t mss)
{
	struct packet data = *packet;

	data.seq += !!(packet->flags & TCP_SYN);
	if (!sender->is_seen) {
		sender->is_seen = true;
		sender->una = sender->short_end = packet->seq;
		sender->nxt = sender->first_seq = data.seq;
		sender->has_syn = packet->flags & TCP_SYN;
		sender->sent_ns = packet->time_ns;
		sender->mss = packet->mss;
		sender->scale = packet->scale;
	}
	if (is_new(sender, &data)) {
		data_note(sender, &data, mss);
	} else if ((packet->bytes || (packet->flags & TCP_SYN)) &&
		   packet->time_ns - sender->sent_ns > NS(COPY_US) &&
		   (!packet->ip_id || packet->ip_id != sender->ip_id)) {
		sender->is_troubled |= sender->una != sender->nxt;
		sender->open = (struct episode){};
	}
	sender->has_fin |= packet->flags & TCP_FIN;
}

/* The window of a SYN is never scaled. Without the handshake, the scale is anyone's guess. */
static uint32_t window_room(const struct direction *sender, const struct direction *receiver)
{
	int scale = !receiver->has_syn	? USUAL_SCALE
		    : sender->scale < 0 ? 0
					: MAX(receiver->scale, 0);
	uint32_t window = receiver->window << (receiver->has_window ? scale : 0);
	uint32_t flight = sender->nxt - sender->una;

	if (!receiver->has_window && !receiver->has_syn)
		return UINT32_MAX;
	return window > flight ? window - flight : 0;
}

void direction_acknowledge(struct direction *sender, struct direction *receiver,
			   const struct packet *packet)
{
	bool is_bare = !packet->bytes && !(packet->flags & (TCP_SYN | TCP_FIN | TCP_RST));
	int64_t took_ns = MAX(packet->time_ns - sender->sent_ns, 1);

	if (!sender->is_seen || !(packet->flags & TCP_ACK))
		return;
	sender->is_troubled |= packet->has_sack;
	/* Of two copies of A, the later is nearer to the sender. */
	if (sender->open.frames[1] && is_bare &&
	    packet->time_ns - sender->open.acked_ns < NS(BURST_US))
		sender->open.acked_ns = MAX(sender->open.acked_ns, packet->time_ns);
	if (!seq_after(packet->ack, sender->una))
		return;
	if (packet->ack == sender->nxt && !sender->is_troubled) {
		bool may_be_late = is_bare && sender->has_data && took_ns >= NS(CAPTURED_LEAST_US);

		if (receiver->loop_ns ? took_ns < receiver->loop_ns : !may_be_late)
			receiver->loop_ns = took_ns;
		if (may_be_late)
			sender->open = (struct episode){
				.sent_ns = sender->sent_ns,
				.acked_ns = packet->time_ns,
				.frames = { sender->frame, packet->frame },
				.seq = sender->nxt,
				.ahead_bytes = sender->nxt - sender->una,
				.ack_stamp = packet->stamp,
				.peer_seq = packet->seq,
				.room = window_room(sender, receiver),
				.had_short = seq_after(sender->short_end, sender->una),
				.had_overlap = sender->has_overlap,
			};
	}
	sender->una = packet->ack;
	if (seq_after(sender->una, sender->nxt))
		sender->nxt = sender->una;
	if (!seq_after(sender->short_end, sender->una))
		sender->short_end = sender->una;
}

/* Whether N followed A closely enough to have waited for it, and as closely as a kernel does. */
static enum judgement release_judge(struct direction *sender, const struct path *path)
{
	const struct episode *due = &sender->due;
	int64_t gap_ns = due->released_ns - due->acked_ns, after_ns = gap_ns - path->sender_loop_ns;
	int64_t slack_ns = NS(RELEASE_US) + path->sender_loop_ns / 4 + path->tick_ns;
	bool is_far = path->sender_loop_ns + path->receiver_loop_ns >= NS(NEAR_RTT_US);

	if (due->echoes_ack && (llabs(after_ns) <= slack_ns || gap_ns <= NS(RELEASE_US))) {
		sender->prompt++;
		sender->sluggish += path->is_fed || (path->sender_loop_ns < NS(KERNEL_US) / 4 &&
						     after_ns > NS(KERNEL_US) + path->tick_ns);
		if (sender->unrelated > BY_CHANCE * sender->prompt)
			return JUDGED_NOTHING;
		return sender->sluggish > MAX(sender->prompt / 2, 1) ? JUDGED_SUSPECT
								     : JUDGED_STALL;
	}
	if (!due->echoes_ack || after_ns < 0 || after_ns > slack_ns + NS(WAKE_US)) {
		sender->unrelated++;
		return JUDGED_NOTHING;
	}
	sender->late++;
	if (sender->unrelated > 3 * (sender->late + sender->prompt))
		return JUDGED_NOTHING;
	if (sender->late + sender->prompt < A_HABIT)
		return after_ns <= slack_ns + NS(BUSY_KERNEL_US) ? JUDGED_SUSPECT : JUDGED_NOTHING;
	return is_far && sender->prompt >= sender->late ? JUDGED_STALL : JUDGED_SUSPECT;
}

enum judgement direction_judge(struct direction *sender, const struct path *path, bool overlaps)
{
	const struct episode *due = &sender->due;
	int64_t delay_ns = due->acked_ns - due->sent_ns - path->receiver_loop_ns;
	enum judgement judgement;

	if (delay_ns < NS(CAPTURED_LEAST_US) + path->receiver_loop_ns / 4 ||
	    delay_ns > NS(ACK_LIMIT_US) || !(due->is_pushed || due->is_odd) ||
	    due->bytes >= path->mss || due->bytes > due->room)
		return JUDGED_NOTHING;
	judgement = release_judge(sender, path);
	/* Nagle is off. */
	if (sender->overlaps >= A_HABIT && due->had_overlap && overlaps)
		return JUDGED_NOTHING;
	/* MSG_MORE, a small send buffer or a congestion window would have done the same. */
	if (!due->is_pushed ||
	    (due->ahead_bytes >= SMALLEST_BUFFER && (due->bytes >= USUAL_MSS || !due->had_short)))
		return MIN(judgement, JUDGED_SUSPECT);
	return judgement;
}
