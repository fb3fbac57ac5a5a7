#include "output/sentences.h"

#include <inttypes.h>
#include <sys/param.h>

#include "output/template.h"
#include "record/names.h"
#include "record/words.h"

/* Only a size that a call was seen to have is given as a write's. */
static void say_calls(const struct finding *finding, struct sentences *said)
{
	const struct write_pattern *calls = &finding->pattern;
	uint32_t listed = MIN(calls->writes, NP_HELD_WRITES);
	bool is_nagles = cause_table[finding->cause].group == CAUSE_DELAYED_ACK ||
			 finding->cause == CAUSE_LOSS;

	if (calls->one_call && listed == 1) {
		SAY(said->pattern,
		    "One call sends %u B, which TCP takes in pieces. A short segment leaves, and a "
		    "short tail is left.",
		    calls->write_bytes[0]);
		return;
	}
	if (finding->frames) {
		SAY(said->pattern, "Sends %u B, and more only as soon as that is acknowledged.",
		    calls->ahead_bytes);
		return;
	}
	if (!listed && !calls->ahead_bytes) {
		SAY(said->pattern, "%s",
		    is_nagles ? "Writes again before its last write is acknowledged."
			      : "Writes less than a segment.");
		return;
	}
	if (is_nagles && calls->previous_write_bytes)
		SAY(said->pattern, "Writes %u B, then", calls->previous_write_bytes);
	else if (calls->ahead_bytes)
		SAY(said->pattern, "With %u B not yet acknowledged, it writes", calls->ahead_bytes);
	else
		SAY(said->pattern, "Writes");
	for (uint32_t i = 0; i < listed; i++)
		SAY(said->pattern, "%s %u B", i ? ", then" : "", calls->write_bytes[i]);
	if (!listed)
		SAY(said->pattern, " more");
	if (calls->writes > listed)
		SAY(said->pattern, " and %u more times", calls->writes - listed);
	if (finding->role == ROLE_CLIENT && finding->basis == BASIS_BOTH_WAITED)
		SAY(said->pattern, ", then waits for a reply");
	SAY(said->pattern, ".");
}

static void say_holder(const struct finding *finding, struct sentences *said)
{
	static const char *const until[NP_RELEASED_COUNT] = {
		[NP_RELEASED_NONE] = "the trace ends",
		[NP_RELEASED_ACK] = "an ACK comes",
		[NP_RELEASED_FULL_SEGMENT] = "later writes fill a segment",
		[NP_RELEASED_PUSH] = "the next push",
		[NP_RELEASED_NODELAY] = "TCP_NODELAY is set",
		[NP_RELEASED_UNCORK] = "the cork is cleared",
		[NP_RELEASED_CLOSE] = "the socket is closed",
		[NP_RELEASED_TIMER] = "a kernel timer runs out",
		[NP_RELEASED_DISCARDED] = "a reset discards them",
	};

	if (finding->cause == CAUSE_CORK || finding->cause == CAUSE_MSG_MORE ||
	    finding->cause == CAUSE_AUTOCORK)
		SAY(said->pattern, " The bytes are held by %s until %s.",
		    cause_table[finding->cause].title,
		    finding->cause == CAUSE_AUTOCORK && finding->released_by == NP_RELEASED_PUSH
			    ? "the packet before them has left"
			    : until[finding->released_by]);
	else if (finding->released_by == NP_RELEASED_ACK)
		SAY(said->pattern,
		    " Nagle holds the later bytes until the earlier are acknowledged.");
	else
		SAY(said->pattern,
		    " Nagle holds the later bytes for an ACK of the earlier, until %s.",
		    until[finding->released_by]);
}

static const char *why_delayed(enum reason reason)
{
	switch (reason) {
	case REASON_PROMPT_REPLY:
		return " because it last replied promptly, which put it in ping-pong mode: it "
		       "expects a reply of its own to carry the ACK";
	case REASON_QUICKACK_OPTION:
		return " because TCP_QUICKACK was set to 0 on its socket";
	case REASON_CREDITS_SPENT:
		return " because it has spent its quick-ACK credits";
	case REASON_WINDOW:
		return " because its receive buffer is over half full, which ends quick ACKs";
	default:
		return "";
	}
}

static void say_timer(const struct finding *finding, struct sentences *said)
{
	char delay[DURATION_SIZE];

	words_duration(finding->peer.ack_delay_us, delay);
	if (finding->frames && !*finding->peer.process.comm && !finding->observed) {
		SAY(said->why,
		    "The ACK came %s late on average. A capture can't tell Nagle here from "
		    "MSG_MORE, from a small send buffer, or from a program that waits for the ACK.",
		    delay);
		return;
	}
	SAY(said->why,
	    "The receiver delays its ACK%s. Its timer was seen to fire after %s on average.",
	    why_delayed(finding->peer.reason), delay);
	if (finding->peer.rcvlowat)
		SAY(said->why,
		    " It had not read the earlier bytes: its SO_RCVLOWAT keeps it asleep until %u "
		    "B have come.",
		    finding->peer.rcvlowat);
	else if (finding->peer.unread_bytes)
		SAY(said->why, " It reads late, and had not read the earlier bytes by then.");
}

static void say_why(const struct finding *finding, struct sentences *said)
{
	if (!finding->peer.ack_delay_us ||
	    (finding->cause != CAUSE_DELAYED_ACK && finding->cause != CAUSE_MSG_MORE)) {
		template_add(said->why, cause_table[finding->cause].why, finding);
		return;
	}
	say_timer(finding, said);
	if (finding->cause == CAUSE_DELAYED_ACK && finding->observed < finding->cause_stalls)
		SAY(said->why, " For %" PRIu64 " of the stalls that is only inferred.",
		    finding->cause_stalls - finding->observed);
}

static void say_explanation(const struct finding *finding, struct sentences *said)
{
	if (!finding->service.port) {
		SAY(said->cost, "the stalls are those of many programs.");
		SAY(said->pattern, "More processes and services than there is room to list.");
		return;
	}
	switch (cause_table[finding->cause].counts) {
	case COUNTS_STALLS:
		template_add(said->cost, basis_table[finding->basis].says, finding);
		say_calls(finding, said);
		if (finding->frames)
			SAY(said->pattern,
			    " That is how Nagle looks in a capture; a live trace of the "
			    "sender would confirm it, and name the process.");
		else
			say_holder(finding, said);
		say_why(finding, said);
		if (finding->peer.nodelay && cause_table[finding->cause].group == CAUSE_DELAYED_ACK)
			SAY(said->why,
			    " The receiver's own TCP_NODELAY does not cover this direction.");
		break;
	case COUNTS_WAITS:
		template_add(said->pattern, cause_table[finding->cause].why, finding);
		say_timer(finding, said);
		break;
	case COUNTS_WRITES:
		template_add(said->pattern, cause_table[finding->cause].why, finding);
		break;
	}
}

static void say_advice(const struct finding *finding, struct sentences *said)
{
	template_add(said->fix, advice_table[finding->advice].fix, finding);
	if (finding->impact == IMPACT_HARMLESS)
		return;
	SAY(said->one_liner, "%s", finding->setting ?: "");
	template_add(said->alternatives, advice_table[finding->advice].alternatives, finding);
	if (finding->cause != CAUSE_DELAYED_ACK || finding->advice == ADVICE_QUICKACK_EVERY_READ ||
	    !finding->quickack_helps)
		return;
	SAY(said->alternatives, "%s", *said->alternatives ? " " : "");
	template_add(said->alternatives,
		     "If only {peer} can change, have it set TCP_QUICKACK before every read.",
		     finding);
}

void sentences_write(const struct finding *finding, struct sentences *said)
{
	static const char *const titles[IMPACT_COUNT] = { NULL, "Blocking", "Unknown", "Harmless" };
	char share[PHRASE_SIZE];

	*said = (struct sentences){};
	if (finding->status == STATUS_GONE)
		return;
	say_explanation(finding, said);
	say_advice(finding, said);
	if (finding->stalls)
		SAY(said->impact, "%s%s: %s", titles[finding->impact],
		    words_share(finding, finding->impact_stalls, share), said->cost);
	SAY(said->stack_note, "%s", finding->stack_note ?: "");
	for (size_t i = 0; i < finding->frame_count; i++)
		text_append(said->filter, sizeof(said->filter), "%s%u%s",
			    i ? "," : "frame.number in {", finding->frames[i],
			    i + 1 < finding->frame_count ? "" : "}");
}
