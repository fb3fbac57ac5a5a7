#include "findings/advice.h"

#include "record/names.h"

#define TINY_WRITE_BYTES 256
#define FRAMING_BYTES 8 /* a write this short is seldom a message of its own */

enum cause advice_traffic_cause(const struct np_traffic *traffic)
{
	if (traffic->sndbuf_limited_us >= SNDBUF_LIMITED_US)
		return CAUSE_SEND_BUFFER;
	/* Writes that each get an answer are requests, which can't wait for one another. */
	if (traffic->writes < NP_TRAFFIC_WRITES || traffic->segments_in > traffic->writes / 20)
		return CAUSE_OTHER;
	if (!traffic->nodelay)
		return traffic->segments_out <= traffic->writes / 2 ? CAUSE_PACKED_STREAM
								    : CAUSE_OTHER;
	return traffic->bytes / traffic->writes <= TINY_WRITE_BYTES ? CAUSE_TINY_WRITES
								    : CAUSE_OTHER;
}

/* Separate calls, few of them, made one straight after another. */
static bool can_be_joined(const struct finding *finding)
{
	return finding->back_to_back && !finding->pattern.one_call && finding->pattern.writes &&
	       finding->pattern.writes <= NP_HELD_WRITES;
}

static bool has_tiny_piece(const struct finding *finding)
{
	for (uint32_t i = 1; i < finding->pattern.writes; i++)
		if (finding->pattern.write_bytes[i] <= FRAMING_BYTES &&
		    finding->pattern.write_bytes[0] > FRAMING_BYTES)
			return true;
	return finding->pattern.ahead_bytes && finding->pattern.ahead_bytes <= FRAMING_BYTES;
}

static enum advice advice_for(const struct finding *finding, bool contested)
{
	enum advice usual = cause_table[finding->cause].advice;

	if (!finding->service.port)
		return ADVICE_NONE;
	if (finding->impact == IMPACT_HARMLESS)
		return !contested && (finding->basis == BASIS_STREAM || finding->traffic.writes)
			       ? ADVICE_LEAVE_NAGLE_ON
			       : ADVICE_LEAVE_AS_IS;
	if (usual == ADVICE_TRACE_SENDER && finding->peer.tunnel)
		return ADVICE_TRACE_TUNNEL;
	if (usual != ADVICE_NODELAY)
		return usual;
	if (finding->late_nodelay || finding->released_by == NP_RELEASED_NODELAY)
		return ADVICE_NODELAY_EARLIER;
	/* A capture or an old recording lacks the facts, and its program may be out of a trial's
	 * reach. */
	if (finding->impact == IMPACT_UNKNOWN && finding->basis != BASIS_NONE && !finding->frames)
		return ADVICE_MEASURE_FIRST;
	if (finding->only_by_setting)
		return ADVICE_CONFIGURE;
	if (finding->peer.quickack && finding->peer.reason == REASON_PROMPT_REPLY &&
	    finding->quickack_helps)
		return ADVICE_QUICKACK_EVERY_READ;
	if (!can_be_joined(finding))
		return ADVICE_NODELAY;
	return has_tiny_piece(finding) && !finding->setting ? ADVICE_JOIN_WRITES
							    : ADVICE_JOIN_OR_NODELAY;
}

void advice_choose(struct finding *finding, bool contested)
{
	/* It acts when the receiver reads, so it needs earlier bytes that were seen to be read. */
	finding->quickack_helps = finding->peer.ack_delay_us && finding->pattern.ahead_bytes &&
				  !finding->peer.unread_bytes && !finding_is_own_peer(finding);
	finding->advice = advice_for(finding, contested);
}
