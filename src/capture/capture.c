#include "capture/capture.h"

#include <pcap/pcap.h>

#include "capture/interfaces.h"
#include "capture/packet.h"
#include "record/words.h"

#define FLUSH_EVERY 65536

struct capture {
	const char *name;
	struct sink *sink;
	pcap_t *pcap;
	struct interfaces *interfaces;
	struct connections *connections;
	struct summary summary;
	int64_t latest_ns, duration_ns;
	uint64_t kinds[PACKET_KINDS];
	int unknown_link;
	bool has_bare_ack;
};

bool capture_is_next(struct unzip *file)
{
	static const uint32_t magics[] = { 0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34, 0x0a0d0d0a };
	union {
		uint8_t bytes[UNZIP_PEEK_SIZE];
		uint32_t words[3];
	} start = {};
	bool found = false;

	unzip_peek(file, start.bytes);
	for (size_t i = 0; i < ARRAY_SIZE(magics); i++)
		found |= start.words[0] == magics[i] ||
			 start.words[0] == __builtin_bswap32(magics[i]);
	/* pcapng's is made of line endings, with which a recording could start too. */
	return found && (start.bytes[0] != '\n' || start.bytes[8] + start.bytes[11] == 0x1a + 0x4d);
}

static void start_send(const struct capture *capture)
{
	char name[HOST_SIZE];

	text_from_bytes(capture->name, SIZE_MAX, name, sizeof(name));
	capture->sink->put(capture->sink,
			   &(struct record){ .type = RECORD_START,
					     .time_us = capture->latest_ns / 1000,
					     .start = { .schema = SCHEMA_VERSION,
							.backend = CAPTURE_BACKEND,
							.host = name,
							.scope = "a packet capture",
							.min_us = CAPTURED_LEAST_US } });
}

/* Time can run backwards in a capture, and a file can claim any year at all. */
static int64_t clock_advance(struct capture *capture, const struct timeval *stamp)
{
	int64_t time_ns = (uint32_t)stamp->tv_sec * NS(SECOND) + (uint32_t)stamp->tv_usec;
	int64_t step_ns = time_ns - capture->latest_ns;
	bool is_jump = step_ns > NS(CLOCK_GAP_US) || step_ns < -NS(CLOCK_GAP_US) ||
		       !capture->summary.packets;

	if (step_ns > 0 && !is_jump && capture->duration_ns < INT64_MAX / 2)
		capture->duration_ns += step_ns;
	if (step_ns > 0 || is_jump)
		capture->latest_ns = time_ns;
	return time_ns;
}

static void on_packet(u_char *context, const struct pcap_pkthdr *header, const u_char *bytes)
{
	struct capture *capture = (struct capture *)context;
	int link_type = interfaces_link_type(capture->interfaces);
	struct packet packet = { .time_ns = clock_advance(capture, &header->ts) };
	enum packet_kind kind;

	packet.frame = ++capture->summary.packets + interfaces_other_frames(capture->interfaces);
	if (capture->summary.packets == 1)
		start_send(capture);
	if (link_type < 0)
		link_type = pcap_datalink(capture->pcap);
	kind = packet_parse(link_type, bytes, header->caplen, header->len, &packet);
	capture->kinds[kind]++;
	capture->has_bare_ack |=
		kind == PACKET_TCP && !packet.bytes &&
		(packet.flags & (TCP_ACK | TCP_SYN | TCP_FIN | TCP_RST)) == TCP_ACK;
	if (kind == PACKET_TCP)
		connections_add(capture->connections, &packet);
	else if (kind == PACKET_UNKNOWN_LINK)
		capture->unknown_link = link_type;
	if (capture->summary.packets % FLUSH_EVERY == 0 && sink_flush(capture->sink))
		pcap_breakloop(capture->pcap);
}

/* Returns false if that leaves nothing to report on. */
static bool gaps_tell(const struct capture *capture)
{
	const uint64_t *kinds = capture->kinds;
	const char *link = pcap_datalink_val_to_name(capture->unknown_link);
	const char *level = kinds[PACKET_TCP] ? "warning: " : "";

	if (kinds[PACKET_UNKNOWN_LINK])
		log_error("%s%s: can't read link type %d (%s), which %" PRIu64
			  " of its packets have. If they carry IP, convert the file with: tshark "
			  "-r FILE -U IP -w converted.pcapng",
			  level, capture->name, capture->unknown_link, link ?: "unknown",
			  kinds[PACKET_UNKNOWN_LINK]);
	if (kinds[PACKET_CUT])
		log_error(
			"%s%s: %" PRIu64
			" of its packets end before their TCP header; capture with -s 160 or more",
			level, capture->name, kinds[PACKET_CUT]);
	if (capture->summary.lost)
		log_warning("%s: more than %d connections were in use at once, so stalls may be "
			    "missing; split it by port with tcpdump -r FILE -w PART port N",
			    capture->name, OPEN_CONNECTIONS);
	return kinds[PACKET_TCP] || !(kinds[PACKET_UNKNOWN_LINK] + kinds[PACKET_CUT]);
}

/* Returns whether any section could be opened. `problem` is left empty if all was read. */
static bool sections_read(struct capture *capture, struct unzip *file,
			  char problem[PCAP_ERRBUF_SIZE])
{
	bool has_opened = false;
	int status = 0;

	do {
		FILE *stream = interfaces_open(capture->interfaces);

		*problem = '\0';
		capture->pcap = pcap_fopen_offline_with_tstamp_precision(
			stream, PCAP_TSTAMP_PRECISION_NANO, problem);
		if (!capture->pcap) {
			fclose(stream);
			continue;
		}
		has_opened = true;
		status = pcap_loop(capture->pcap, -1, on_packet, (u_char *)capture);
		snprintf(problem, PCAP_ERRBUF_SIZE, "%s",
			 status == PCAP_ERROR ? pcap_geterr(capture->pcap) : "");
		pcap_close(capture->pcap);
	} while (!status && capture_is_next(file));
	return has_opened;
}

bool capture_read(struct unzip *file, const char *name, struct sink *sink)
{
	struct capture capture = { .name = name, .sink = sink, .interfaces = interfaces_new(file) };
	char problem[PCAP_ERRBUF_SIZE], gap[PHRASE_SIZE];
	bool has_opened;

	capture.connections = connections_new(sink, &capture.summary);
	has_opened = sections_read(&capture, file, problem);
	free(capture.interfaces);
	if (has_opened && !capture.summary.packets)
		start_send(&capture);
	connections_finish(capture.connections);
	if (!has_opened) {
		log_error("%s: can't read this packet capture: %s; copy the file again, in binary "
			  "mode, or convert it with: editcap FILE new.pcapng",
			  name, problem);
		return false;
	}
	if (*problem)
		log_warning("%s: the capture is cut off or damaged after packet %" PRIu64
			    " (%s); all before that was read. If Wireshark finds more, rewrite it "
			    "with: editcap FILE new.pcapng",
			    name, capture.summary.packets, problem);
	capture.summary.cut_short = *problem;
	capture.summary.blind_captures =
		!capture.has_bare_ack ||
		capture.summary.connections == capture.summary.one_way_connections;
	capture.summary.tcp_packets = capture.kinds[PACKET_TCP];
	capture.summary.captures = 1;
	capture.summary.duration_us = capture.duration_ns / 1000;
	sink->put(sink, &(struct record){ .type = RECORD_SUMMARY,
					  .time_us = capture.latest_ns / 1000,
					  .summary = capture.summary });
	if (!gaps_tell(&capture))
		return false;
	if (*words_capture_gap(&capture.summary, gap))
		log_warning("%s: %s", name, gap);
	return true;
}
