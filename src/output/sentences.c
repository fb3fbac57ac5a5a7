#include "output/sentences.h"

#include <arpa/inet.h>

#include "record/names.h"
#include "record/words.h"

/* Only a size that a call was seen to have is given as a write's. */
static void say_calls(const struct finding *finding, struct sentences *said)
{
	const struct write_pattern *calls = &finding->pattern;
	uint32_t listed = MIN(calls->writes, NP_HELD_WRITES);
	bool is_nagles = cause_table[finding->cause].group == CAUSE_DELAYED_ACK ||
			 finding->cause == CAUSE_LOSS;
	uint32_t previous = is_nagles ? calls->previous_write_bytes : 0;

	if (calls->one_call && listed == 1) {
		SAY(said->calls,
		    "One call sends %u B, which TCP takes in pieces. A short segment leaves, and a "
		    "short tail is left.",
		    calls->write_bytes[0]);
		return;
	}
	if (finding->frames) {
		SAY(said->calls, "Sends %u B, and more only as soon as that is acknowledged.",
		    calls->ahead_bytes);
		return;
	}
	if (!listed && !calls->ahead_bytes) {
		SAY(said->calls, "%s",
		    is_nagles ? "Writes again before its last write is acknowledged."
			      : "Writes less than a segment.");
		return;
	}
	if (calls->ahead_bytes && !previous)
		SAY(said->calls, "With %u B not yet acknowledged, it writes ", calls->ahead_bytes);
	else
		SAY(said->calls, "Writes ");
	SAY(said->calls, "%s%s", WORDS(sizes, previous, calls),
	    listed     ? ""
	    : previous ? ", then more"
		       : "more");
	if (calls->writes > listed)
		SAY(said->calls, ", and %u more time%s", calls->writes - listed,
		    words_plural(calls->writes - listed));
	if (finding->role == ROLE_CLIENT && finding->basis == BASIS_BOTH_WAITED)
		SAY(said->calls, ", then waits for a reply");
	SAY(said->calls, ".");
}

static const char *until(const struct finding *finding)
{
	static const char *const ends[NP_RELEASED_COUNT] = {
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

	if (finding->cause == CAUSE_AUTOCORK && finding->released_by == NP_RELEASED_PUSH)
		return "the packet before them has left";
	return ends[finding->released_by];
}

static void say_holder(const struct finding *finding, struct sentences *said)
{
	if (finding->cause == CAUSE_CORK || finding->cause == CAUSE_MSG_MORE ||
	    finding->cause == CAUSE_AUTOCORK)
		SAY(said->pattern, " The bytes are held by %s until %s.",
		    cause_table[finding->cause].title, until(finding));
	else if (finding->released_by == NP_RELEASED_ACK)
		SAY(said->pattern,
		    " Nagle holds the later bytes until the earlier are acknowledged.");
	else
		SAY(said->pattern,
		    " Nagle holds the later bytes for an ACK of the earlier, until %s.",
		    until(finding));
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

static void say_gist(const struct finding *finding, struct sentences *said)
{
	static const char *const reasons[REASON_COUNT] = {
		[REASON_QUICKACK_OPTION] = ", as it set TCP_QUICKACK to 0",
		[REASON_CREDITS_SPENT] = ", as its quick ACKs are spent",
		[REASON_WINDOW] = ", as its buffer is half full",
	};
	static const char *const gists[STALL_CAUSES] = {
		[CAUSE_DELAYED_ACK] = ("Nagle holds the second write until the first is "
				       "acknowledged, and {receiver} waits {delay} to do that"),
		[CAUSE_LATE_REPLY] = "the ACK comes only when {receiver} reads or replies",
		[CAUSE_ROUND_TRIP] = "the ACK takes as long as the path, {rtt}",
		[CAUSE_LOSS] = "a lost packet holds up the ACK",
	};
	bool is_observed = finding->observed * 2 > finding->cause_stalls;

	if (finding->cause != CAUSE_DELAYED_ACK)
		SAY(said->gist, "%s (%s%s): ", cause_table[finding->cause].title,
		    evidence_names[is_observed], finding->frames ? " from a capture" : "");
	else if (!is_observed)
		SAY(said->gist, "Inferred%s: ", finding->frames ? " from a capture" : "");
	if (gists[finding->cause])
		template_add(said->gist, gists[finding->cause], finding);
	else
		SAY(said->gist, "the bytes wait until %s", until(finding));
	SAY(said->gist, "%s.%s",
	    finding->cause == CAUSE_DELAYED_ACK ? reasons[finding->peer.reason] ?: "" : "",
	    !finding->upper_bounds		      ? ""
	    : finding->upper_bounds < finding->stalls ? " Some times are upper bounds."
						      : " Times are upper bounds.");
}

static void say_cost(const struct finding *finding, struct sentences *said)
{
	template_add(said->cost, basis_table[finding->basis].says, finding);
	if (finding->impact != IMPACT_UNKNOWN)
		return;
	if (finding->impact_stalls < finding->stalls)
		SAY(said->cost, " The other %" PRIu64 " blocked.",
		    finding->stalls - finding->impact_stalls);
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
		say_cost(finding, said);
		say_gist(finding, said);
		say_calls(finding, said);
		SAY(said->pattern, "%s", said->calls);
		if (finding->frames)
			SAY(said->pattern, " That is how Nagle looks in a capture; a live trace of "
					   "the sender would confirm it, and name the process.");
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

/* `ip route change` can't name the route to one of a host's own IPv6 addresses. */
static void say_route(const struct finding *finding, struct sentences *said)
{
	const struct endpoint *sender =
		finding->cause == CAUSE_SUSPECTED ? &finding->remote : &finding->local;
	struct in6_addr address;
	char text[INET6_ADDRSTRLEN];
	bool is_ipv4;

	memcpy(&address, sender->address, sizeof(address));
	is_ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
	if ((finding->cause != CAUSE_DELAYED_ACK && finding->cause != CAUSE_SUSPECTED) ||
	    finding_is_own_peer(finding) || IN6_IS_ADDR_UNSPECIFIED(&address) ||
	    (!is_ipv4 && !memcmp(finding->local.address, finding->remote.address, sizeof(address))))
		return;
	SAY(said->route,
	    "If the sender can't be changed and the receiver runs on Linux, run this on the "
	    "receiver's host or in its container, and reconnect: ip route change $(ip route get "
	    "fibmatch %s) quickack 1 (quickack 0 undoes it, as does a reboot). Every connection on "
	    "that route then sends an ACK for each segment, which is up to twice the packets.",
	    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &sender->address[is_ipv4 ? 12 : 0], text,
		      sizeof(text)));
}

static void say_advice(const struct finding *finding, struct sentences *said)
{
	template_add(said->fix, advice_table[finding->advice].fix, finding);
	if (finding->impact == IMPACT_HARMLESS || finding->advice == ADVICE_LEAVE_NAGLE_ON ||
	    finding->advice == ADVICE_NODELAY_EARLIER)
		return;
	SAY(said->one_liner, "%s", finding->setting ?: "");
	say_route(finding, said);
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

	*said = (struct sentences){};
	if (finding->status == STATUS_GONE)
		return;
	say_explanation(finding, said);
	say_advice(finding, said);
	if (finding->stalls)
		SAY(said->impact, "%s%s: %s", titles[finding->impact],
		    WORDS(share, finding, finding->impact_stalls), said->cost);
	SAY(said->stack_note, "%s", finding->stack_note ?: "");
	for (size_t i = 0; i < finding->frame_count; i++)
		text_append(said->filter, sizeof(said->filter), "%s%u%s",
			    i ? "," : "frame.number in {", finding->frames[i],
			    i + 1 < finding->frame_count ? "" : "}");
}
