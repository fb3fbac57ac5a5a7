#include "record/schema.h"

#include "record/names.h"
#include "record/round.h"

/* Each table describes the struct that OWNER names at that point. */
#define MEMBER(member) (((OWNER *)0)->member)
#define KEY(text) .key = (text)
#define AT(member) .offset = offsetof(OWNER, member), .size = sizeof(__typeof__(MEMBER(member)))
#define BEHIND(member)                                                                             \
	.offset = offsetof(OWNER, member), .size = sizeof(__typeof__(*MEMBER(member))),            \
	.indirect = true

#define VALUE(what, text, member) KEY(text), .kind = FIELD_##what, AT(member)
#define NUMBER(member) VALUE(UNSIGNED, #member, member)
#define COUNT(member) NUMBER(member), .applies = always
#define FLAG(member) VALUE(FLAG, #member, member)
#define TEXT(member) VALUE(TEXT, #member, member)
#define STRING(member) VALUE(STRING, #member, member)
#define NAME(member, table)                                                                        \
	VALUE(NAME, #member, member), .names = (table), .count = ARRAY_SIZE(table)
#define REASON NAME(reason, reason_names), .unknown = REASON_UNKNOWN
#define STACK(member) KEY(#member), .kind = FIELD_STACK, BEHIND(member)
#define MERGED(member, table) .kind = FIELD_OBJECT, AT(member), .fields = (table)
#define LIST(text, member, holder, items, table)                                                   \
	KEY(text), .kind = FIELD_LIST, .offset = offsetof(OWNER, member), .indirect = true,        \
		   .size = sizeof(*((holder *)0)->items),                                          \
		   .count = ARRAY_SIZE(((holder *)0)->items), .fields = (table),                   \
		   .length_offset = offsetof(holder, count),                                       \
		   .items_offset = offsetof(holder, items), .holder_size = sizeof(holder)
#define ROUND(text, member) LIST(text, member, struct round, steps, step_fields)
#define VIA LIST("via", via, struct via, hops, hop_fields)

static bool always(const void *object UNUSED)
{
	return true;
}

static bool is_change(const void *step)
{
	return step_changes_mode(step);
}

static bool finding_has_stalls(const void *object)
{
	return ((const struct finding *)object)->stalls;
}

static bool has_port(const void *delayed)
{
	return ((const struct delayed *)delayed)->port;
}

static bool has_total(const void *service)
{
	return ((const struct service *)service)->total_us;
}

static bool has_other_waits(const void *object)
{
	const struct summary *summary = object;

	return summary->saw_other_waits || summary->other_waits;
}

#define OWNER struct hop
static const struct field hop_fields[] = {
	{ NUMBER(pid) }, { TEXT(comm) }, { TEXT(over) }, { FLAG(other_clients) }, { 0 },
};
#undef OWNER

#define OWNER struct workload
static const struct field workload_fields[] = {
	{ TEXT(unit) },	     { TEXT(container_id) }, { TEXT(pod) },
	{ TEXT(namespace) }, { TEXT(container) },    { 0 },
};
#undef OWNER

#define OWNER struct process
static const struct field process_fields[] = {
	{ NUMBER(pid) },
	{ NUMBER(tid) },
	{ TEXT(comm) },
	{ TEXT(exe) },
	{ TEXT(thread) },
	{ .kind = FIELD_OBJECT, BEHIND(workload), .fields = workload_fields },
	{ 0 },
};
#undef OWNER

#define OWNER struct connection
static const struct field connection_fields[] = {
	{ VALUE(ENDPOINT, "local", local) },
	{ VALUE(ENDPOINT, "remote", remote) },
	{ NAME(role, role_names) },
	{ VALUE(CONNECTION_ID, "connection", id) },
	{ 0 },
};
#undef OWNER

#define OWNER struct step
static const struct field step_fields[] = {
	{ VALUE(SIGNED, "at_us", at_us), .applies = always },
	{ NAME(side, side_names), .required = true },
	{ NAME(kind, step_names), .required = true },
	{ NUMBER(bytes) },
	{ FLAG(on), .applies = is_change },
	{ REASON },
	{ NUMBER(quick), .applies = is_change },
	{ NAME(evidence, evidence_names) },
	{ 0 },
};
#undef OWNER

#define OWNER struct peer
static const struct field receiver_fields[] = {
	{ MERGED(process, process_fields) },
	{ NUMBER(ack_delay_us) },
	{ REASON },
	{ FLAG(nodelay) },
	{ FLAG(quickack) },
	{ FLAG(nonblocking) },
	{ FLAG(tunnel) },
	{ FLAG(asleep) },
	{ NUMBER(unread_bytes) },
	{ NUMBER(rcvlowat) },
	{ NUMBER(read_us) },
	{ 0 },
};

static const struct field peer_fields[] = {
	{ .kind = FIELD_OBJECT, .size = sizeof(struct peer), .fields = receiver_fields },
	{ TEXT(host) },
	{ 0 },
};
#undef OWNER

#define OWNER struct np_traffic
static const struct field counts_fields[] = {
	{ NUMBER(writes) },
	{ NUMBER(bytes) },
	{ VALUE(UNSIGNED, "segments", segments_out) },
	{ NUMBER(segments_in) },
	{ NUMBER(header_bytes) },
	{ NUMBER(sndbuf) },
	{ NUMBER(sndbuf_limited_us) },
	{ FLAG(nodelay) },
	{ 0 },
};
#undef OWNER

#define OWNER struct start
static const struct field start_fields[] = {
	{ NUMBER(schema), .required = true },
	{ STRING(version) },
	{ STRING(backend) },
	{ STRING(host) },
	{ STRING(kernel) },
	{ STRING(scope) },
	{ STRING(filter) },
	{ COUNT(min_us) },
	{ FLAG(baseline) },
	{ 0 },
};
#undef OWNER

#define OWNER struct stall
static const struct field stall_fields[] = {
	{ MERGED(writer, process_fields) },
	{ MERGED(connection, connection_fields) },
	{ COUNT(seq) },
	{ NUMBER(bytes) },
	{ COUNT(held_us), .required = true },
	{ FLAG(upper_bound) },
	{ VALUE(SIZES, "frames", frames) },
	{ NUMBER(min_rtt_us) },
	{ NAME(held_by, held_by_names) },
	{ NAME(released_by, released_by_names) },
	{ VALUE(NAME, "cause", cause), .names = cause_names, .count = STALL_CAUSES },
	{ NAME(evidence, evidence_names) },
	{ NUMBER(ahead_bytes) },
	{ NUMBER(ahead_us) },
	{ VALUE(UNSIGNED, "held_writes", writes) },
	{ VALUE(SIZES, "write_bytes", write_bytes) },
	{ NUMBER(reply_us) },
	{ NUMBER(previous_write_bytes) },
	{ FLAG(one_call) },
	{ NUMBER(idle_us) },
	{ NUMBER(earlier_stalls) },
	{ FLAG(one_way) },
	{ FLAG(after_stream) },
	{ FLAG(writer_asleep) },
	{ FLAG(writer_in_loop) },
	{ FLAG(reader_came_late) },
	{ NUMBER(writer_ran_us) },
	{ NUMBER(reader_ran_us) },
	{ FLAG(reads_elsewhere) },
	{ NAME(followed_by, sequel_names) },
	{ NUMBER(followed_us) },
	{ NAME(impact, impact_names), .unknown = IMPACT_UNKNOWN },
	{ NAME(basis, basis_names) },
	{ KEY("peer"), .kind = FIELD_OBJECT, BEHIND(peer), .fields = peer_fields },
	{ STACK(stack) },
	{ STACK(previous_stack) },
	{ STRING(stack_note) },
	{ ROUND("timeline", round) },
	{ ROUND("first_round", first_round) },
	{ 0 },
};
#undef OWNER

#define OWNER struct suspect
static const struct field suspect_fields[] = {
	{ MERGED(receiver, receiver_fields) },
	{ MERGED(connection, connection_fields) },
	{ COUNT(seq) },
	{ KEY("sender"), MERGED(sender, process_fields) },
	{ NUMBER(sender_sndbuf) },
	{ NAME(sender_awaited, awaited_names) },
	{ VALUE(SIZES, "frames", frames) },
	{ 0 },
};
#undef OWNER

#define OWNER struct ack_mode
static const struct field ack_mode_fields[] = {
	{ MERGED(process, process_fields) },
	{ MERGED(connection, connection_fields) },
	{ NAME(from, mode_names) },
	{ NAME(to, mode_names), .required = true },
	{ REASON },
	{ NAME(evidence, evidence_names) },
	{ COUNT(quick) },
	{ COUNT(pingpong) },
	{ NUMBER(ato_us) },
	{ 0 },
};
#undef OWNER

#define OWNER struct traffic
static const struct field traffic_fields[] = {
	{ MERGED(writer, process_fields) },
	{ MERGED(connection, connection_fields) },
	{ MERGED(counts, counts_fields) },
	{ 0 },
};
#undef OWNER

#define OWNER struct activity
static const struct field activity_fields[] = {
	{ MERGED(process, process_fields) },
	{ VALUE(ENDPOINT, "service", service) },
	{ NAME(role, role_names) },
	{ NUMBER(exchanges) },
	{ NUMBER(connections) },
	{ FLAG(nodelay) },
	{ FLAG(healthy) },
	{ 0 },
};
#undef OWNER

#define OWNER struct service
static const struct field service_fields[] = {
	{ TEXT(comm) },
	{ VALUE(ENDPOINT, "service", service) },
	{ NAME(role, role_names) },
	{ TEXT(server) },
	{ NUMBER(exchanges) },
	{ NUMBER(median_us) },
	{ NUMBER(total_us) },
	{ NUMBER(waited_us), .applies = has_total },
	{ VALUE(UNSIGNED, "held_us", parts_us[PART_HELD]) },
	{ VALUE(UNSIGNED, "retransmit_us", parts_us[NP_WAIT_RETRANSMIT]) },
	{ VALUE(UNSIGNED, "zero_window_us", parts_us[NP_WAIT_ZERO_WINDOW]) },
	{ VALUE(UNSIGNED, "connect_us", parts_us[NP_WAIT_CONNECT]) },
	{ FLAG(leaves_host) },
	{ 0 },
};
#undef OWNER

#define OWNER struct delay
static const struct field delay_fields[] = { { COUNT(at_us) }, { COUNT(held_us) }, { 0 } };
#undef OWNER

#define OWNER struct request
static const struct field request_fields[] = {
	{ MERGED(process, process_fields) },
	{ MERGED(connection, connection_fields) },
	{ NUMBER(took_us) },
	{ VALUE(ENDPOINT, "service", service) },
	{ VALUE(NAME, "cause", cause), .names = cause_names, .count = STALL_CAUSES },
	{ NUMBER(stalls) },
	{ COUNT(delayed_us), .required = true },
	{ LIST("delays", delays, struct delays, each, delay_fields) },
	{ 0 },
};
#undef OWNER

#define OWNER struct other_wait
static const struct field other_wait_fields[] = {
	{ MERGED(process, process_fields) },
	{ MERGED(connection, connection_fields) },
	{ NAME(kind, wait_names), .required = true },
	{ COUNT(waited_us), .required = true },
	{ NUMBER(retransmits) },
	{ FLAG(listener_full) },
	{ FLAG(unanswered) },
	{ 0 },
};
#undef OWNER

#define OWNER struct delayed
static const struct field delayed_fields[] = {
	{ NUMBER(port) },
	{ NUMBER(requests), .applies = has_port },
	{ NUMBER(of) },
	{ NUMBER(median_us) },
	{ NUMBER(max_us) },
	{ NUMBER(max_stalls) },
	{ 0 },
};
#undef OWNER

#define OWNER struct trial_half
static const struct field half_fields[] = {
	{ COUNT(exchanges) },
	{ COUNT(stalls) },
	{ COUNT(median_us) },
	{ COUNT(p99_us) },
	{ COUNT(segments) },
	{ NUMBER(bytes) },
	{ COUNT(duration_us) },
	{ KEY("delayed"), MERGED(delayed, delayed_fields) },
	{ 0 },
};
#undef OWNER

#define OWNER struct trial
static const struct field trial_fields[] = {
	{ TEXT(finding) },
	{ TEXT(comm) },
	{ VALUE(ENDPOINT, "service", service) },
	{ COUNT(sockets) },
	{ KEY("before"), MERGED(before, half_fields) },
	{ KEY("after"), MERGED(after, half_fields) },
	{ KEY("again"), MERGED(again, half_fields) },
	{ FLAG(withdraws) },
	{ NAME(verdict, verdict_names) },
	{ STRING(because) },
	{ FLAG(restored), .applies = always },
	{ FLAG(kept) },
	{ NUMBER(in_doubt) },
	{ 0 },
};
#undef OWNER

#define OWNER struct rule_report
static const struct field rule_fields[] = {
	{ TEXT(id), .required = true },
	{ NUMBER(port) },
	{ TEXT(comm) },
	{ STRING(peers) },
	{ STRING(role) },
	{ STRING(in) },
	{ STRING(matches) },
	{ STRING(missed) },
	{ FLAG(in_force), .applies = always },
	{ FLAG(saved), .applies = always },
	{ COUNT(sockets) },
	{ 0 },
};
#undef OWNER

#define OWNER struct figures
static const struct field figures_fields[] = {
	{ NUMBER(stalls) },
	{ NUMBER(stalled_us) },
	{ NUMBER(stalled_exchanges) },
	{ NUMBER(exchanges) },
	{ NUMBER(median_us) },
	{ NUMBER(p99_us) },
	{ 0 },
};
#undef OWNER

#define OWNER struct finding_round
static const struct field finding_round_fields[] = {
	{ NUMBER(repeats) },
	{ ROUND("timeline", round) },
	{ 0 },
};
#undef OWNER

#define OWNER struct write_pattern
static const struct field pattern_fields[] = {
	{ NUMBER(ahead_bytes) },
	{ NUMBER(previous_write_bytes) },
	{ VALUE(SIZES, "write_bytes", write_bytes) },
	{ 0 },
};
#undef OWNER

#define OWNER struct site
static const struct field site_fields[] = {
	{ NAME(status, status_names) },
	{ NUMBER(stalls) },
	{ NUMBER(stalled_us) },
	{ MERGED(pattern, pattern_fields) },
	{ STACK(stack) },
	{ STACK(previous_stack) },
	{ 0 },
};
#undef OWNER

#define OWNER struct finding
static const struct field finding_fields[] = {
	{ TEXT(id) },
	{ NAME(status, status_names) },
	{ KEY("before"), MERGED(before, figures_fields) },
	{ STRING(host) },
	{ MERGED(process, process_fields) },
	{ VALUE(SIZES, "pids", pids) },
	{ FLAG(more_pids) },
	{ TEXT(target) },
	{ VIA },
	{ KEY("peer"), MERGED(peer, peer_fields) },
	{ VALUE(ENDPOINT, "service", service) },
	{ VALUE(ENDPOINT, "remote", remote) },
	{ NAME(role, role_names) },
	{ VALUE(ENDPOINT, "sender", sender) },
	{ FLAG(many_ports) },
	{ NAME(cause, cause_names) },
	{ NAME(impact, impact_names) },
	{ NAME(basis, basis_names) },
	{ COUNT(stalls) },
	{ NUMBER(cause_stalls) },
	{ NUMBER(impact_stalls) },
	{ NUMBER(stalled_exchanges) },
	{ NUMBER(exchanges) },
	{ COUNT(stalled_us) },
	{ NUMBER(observed), .applies = finding_has_stalls },
	{ NUMBER(upper_bounds) },
	{ NUMBER(waits) },
	{ NUMBER(waited_us) },
	{ NUMBER(median_us) },
	{ NUMBER(p99_us) },
	{ NUMBER(max_us) },
	{ VALUE(RATIO, "share", share) },
	{ KEY("delayed"), MERGED(delayed, delayed_fields) },
	{ NUMBER(replies_waiting), .applies = finding_has_stalls },
	{ NUMBER(min_rtt_us) },
	{ VALUE(UNSIGNED, "sender_sndbuf", sndbuf) },
	{ VALUE(NAME, "sender_awaited", awaited), .names = awaited_names, .count = AWAITED_COUNT },
	{ NAME(released_by, released_by_names) },
	{ MERGED(pattern, pattern_fields) },
	{ VALUE(FLAG, "one_call", pattern.one_call) },
	{ VALUE(UNSIGNED, "held_writes", pattern.writes) },
	{ MERGED(traffic, counts_fields) },
	{ NAME(advice, advice_names) },
	{ KEY("sites"), .kind = FIELD_LIST, .size = sizeof(struct site), .count = FINDING_SITES,
	  .fields = site_fields, .length_offset = offsetof(OWNER, site_count),
	  .items_offset = offsetof(OWNER, sites) },
	{ STACK(stack) },
	{ STACK(previous_stack) },
	{ ROUND("first_round", first_round) },
	{ KEY("rounds"), .kind = FIELD_LIST, .size = sizeof(struct finding_round),
	  .count = FINDING_ROUNDS, .fields = finding_round_fields,
	  .length_offset = offsetof(OWNER, round_count), .items_offset = offsetof(OWNER, rounds) },
	{ 0 },
};
#undef OWNER

#define OWNER struct summary
static const struct field summary_fields[] = {
	{ COUNT(holds) },
	{ COUNT(stalls) },
	{ COUNT(stalled_us) },
	{ COUNT(lost) },
	{ COUNT(suspected_stalls) },
	{ COUNT(duration_us) },
	{ COUNT(writes) },
	{ COUNT(timers) },
	{ COUNT(unsupported) },
	{ COUNT(harmless_stalls) },
	{ NUMBER(exchanges) },
	{ NUMBER(other_waits), .applies = has_other_waits },
	{ NUMBER(other_waited_us), .applies = has_other_waits },
	{ FLAG(saw_other_waits) },
	{ STRING(unmatched_comm) },
	{ STRING(near_comms) },
	{ NUMBER(captures) },
	{ NUMBER(blind_captures) },
	{ NUMBER(packets) },
	{ NUMBER(tcp_packets) },
	{ NUMBER(connections) },
	{ NUMBER(one_way_connections) },
	{ FLAG(compared) },
	{ NUMBER(new_findings) },
	{ NUMBER(known_findings) },
	{ NUMBER(gone_findings) },
	{ NUMBER(idle_findings) },
	{ FLAG(cut_short) },
	{ 0 },
};
#undef OWNER

#define OWNER struct record
#define TABLE(...) ((const struct field[]){ __VA_ARGS__, { 0 } })
const struct field *const record_fields[RECORD_COUNT] = {
	[RECORD_START] = TABLE({ MERGED(start, start_fields) }),
	[RECORD_STALL] = TABLE({ MERGED(stall, stall_fields) }, { NUMBER(repeats) }, { VIA },
			       { STRING(host) }),
	[RECORD_SUSPECTED_STALL] = TABLE({ MERGED(suspect, suspect_fields) }, { NUMBER(repeats) },
					 { VIA }, { STRING(host) }),
	[RECORD_ACK_WAIT] = TABLE({ MERGED(suspect, suspect_fields) }, { VIA }, { STRING(host) }),
	[RECORD_ACK_MODE] = TABLE({ MERGED(ack_mode, ack_mode_fields) }, { STRING(host) }),
	[RECORD_TRAFFIC] = TABLE({ MERGED(traffic, traffic_fields) }, { VIA }, { STRING(host) }),
	[RECORD_ACTIVITY] = TABLE({ MERGED(activity, activity_fields) }, { STRING(host) }),
	[RECORD_TRIAL] = TABLE({ MERGED(trial, trial_fields) }, { STRING(host) }),
	[RECORD_RULE] = TABLE({ MERGED(rule, rule_fields) }, { STRING(host) }),
	[RECORD_OTHER_WAIT] =
		TABLE({ MERGED(other_wait, other_wait_fields) }, { VIA }, { STRING(host) }),
	[RECORD_REQUEST] = TABLE({ MERGED(request, request_fields) }, { VIA }, { STRING(host) }),
	[RECORD_SERVICE] = TABLE({ MERGED(service, service_fields) }, { STRING(host) }),
	[RECORD_LOST] = TABLE({ COUNT(lost), .required = true }),
	[RECORD_FINDING] =
		TABLE({ .kind = FIELD_OBJECT, BEHIND(finding), .fields = finding_fields }),
	[RECORD_SUMMARY] = TABLE({ MERGED(summary, summary_fields) }),
};
#undef OWNER

const void *field_value(const struct field *field, const void *object)
{
	const void *member = (const char *)object + field->offset;

	return field->indirect ? *(const void *const *)member : member;
}

/* With memcpy(), since the kernel's __u64 and uint64_t are distinct types that may not alias. */
uint64_t field_load(const void *value, size_t size)
{
	uint64_t wide;

	if (size == sizeof(uint8_t))
		return *(const uint8_t *)value;
	if (size == sizeof(uint32_t))
		return *(const uint32_t *)value;
	memcpy(&wide, value, sizeof(wide));
	return wide;
}

void field_store(void *value, size_t size, uint64_t number)
{
	if (size == sizeof(uint8_t))
		*(uint8_t *)value = number;
	else if (size == sizeof(uint32_t))
		*(uint32_t *)value = number;
	else
		memcpy(value, &number, sizeof(number));
}
