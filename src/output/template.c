#include "output/sentences.h"

#include <assert.h>

#include "record/names.h"
#include "record/words.h"

#define IS(fact) (!strncmp(name, fact "}", sizeof(fact)))

/* For a sender that held nothing: what it waited for, and the fix. */
static const char *const awaited_says[AWAITED_NOTHING][2] = {
	[AWAITED_NONE] = { "Yet {name} sent more as soon as each delayed ACK came. The recording "
			   "does not show what it was waiting for.",
			   "In {peer}: set TCP_QUICKACK before every read." },
	[AWAITED_BUFFER] = { "The send buffer of {name}, {sndbuf}, was full until each delayed ACK "
			     "came.",
			     "In {writer}: leave SO_SNDBUF unset, or raise it." },
	[AWAITED_ACK] = { "It is {name} that waits for each ACK before it writes again; its send "
			  "buffer had room.",
			  "In {writer}: send each message in one write, without waiting for ACKs "
			  "in between." },
};

static void say_fact(char *out, const char *name, const struct finding *finding)
{
	const struct np_traffic *traffic = &finding->traffic;
	const struct process *peer = &finding->peer.process;
	double headers = (double)traffic->segments_out * traffic->header_bytes;

	if (IS("writer"))
		SAY(out, "%s", WORDS(writer, finding));
	else if (IS("name"))
		SAY(out, "%s", *finding->process.comm ? finding->process.comm : "the writer");
	else if (IS("peer") && *peer->comm)
		SAY(out, "%s", WORDS(process, peer));
	else if (IS("peer"))
		SAY(out, "the %s", role_names[finding->role == ROLE_CLIENT]);
	else if (IS("receiver"))
		SAY(out, "%s",
		    *peer->comm && strcmp(peer->comm, finding->process.comm) != 0 ? peer->comm
										  : "the receiver");
	else if (IS("remote"))
		SAY(out, "%s", WORDS(remote, finding));
	else if (IS("setting"))
		SAY(out, "%s", finding->setting);
	else if (IS("answer"))
		SAY(out, "%s", finding->role == ROLE_SERVER ? "the next request" : "its answer");
	else if (IS("delay"))
		SAY(out, "%s", DURATION(finding->peer.ack_delay_us ?: finding->median_us));
	else if (IS("port"))
		SAY(out, "%u", finding->service.port);
	else if (IS("rtt"))
		SAY(out, "%s", DURATION(finding->min_rtt_us));
	else if (IS("sndbuf"))
		SAY(out, "%u B", finding->sndbuf);
	else if (IS("overhead"))
		SAY(out, "%u B a segment is %.0f%%", traffic->header_bytes,
		    100 * headers / MAX(headers + (double)traffic->bytes, 1));
	else if (IS("inferred"))
		SAY(out, "%s", finding->observed < finding->stalls ? "Inferred: " : "");
	else if (IS("limited"))
		SAY(out, "%s", DURATION(traffic->sndbuf_limited_us));
	else if (IS("writes"))
		SAY(out, "%llu writes of %llu B on average left in %u segments", traffic->writes,
		    traffic->bytes / MAX(traffic->writes, 1), traffic->segments_out);
	else if (IS("awaited") || IS("unwait"))
		template_add(out, awaited_says[finding->awaited][IS("unwait")], finding);
	else
		assert(!"a sentence names a fact that there is not");
}

void template_add(char sentence[SENTENCE_SIZE], const char *text, const struct finding *finding)
{
	for (const char *mark; (mark = strchr(text, '{')); text = strchr(mark, '}') + 1) {
		SAY(sentence, "%.*s", (int)(mark - text), text);
		say_fact(sentence, mark + 1, finding);
	}
	SAY(sentence, "%s", text);
}
