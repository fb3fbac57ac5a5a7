#include "record/words.h"

#include <ctype.h>

#include "record/names.h"
#include "record/round.h"

#define COMMAND_PIDS 48 /* as many as a phrase has room for */
#define UNIT_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@._-"
#define ADD(text, ...) text_append(text, PHRASE_SIZE, __VA_ARGS__)

const char *words_duration(uint64_t us, char text[DURATION_SIZE])
{
	if (us < 1000)
		snprintf(text, DURATION_SIZE, "%" PRIu64 " us", us);
	else if (us < 999950)
		snprintf(text, DURATION_SIZE, "%.1f ms", (double)us / 1e3);
	else if (us < 100000000)
		snprintf(text, DURATION_SIZE, "%.2f s", (double)us / 1e6);
	else if (us < 6000000000)
		snprintf(text, DURATION_SIZE, "%.1f min", (double)us / 60e6);
	else
		snprintf(text, DURATION_SIZE, "%.1f h", (double)us / 3600e6);
	return text;
}

const char *words_process(const struct process *process, char text[PHRASE_SIZE])
{
	*text = '\0';
	ADD(text, "%s", *process->comm ? process->comm : "a process");
	if (process->pid)
		ADD(text, " (%u)", process->pid);
	return text;
}

const char *words_workload(const struct workload *workload, char text[PHRASE_SIZE])
{
	*text = '\0';
	if (!workload)
		return text;
	if (*workload->pod)
		ADD(text, "pod %s%s%s", workload->namespace, *workload->namespace ? "/" : "",
		    workload->pod);
	if (*workload->container)
		ADD(text, "%scontainer %s", *text ? " " : "", workload->container);
	else if (*workload->container_id)
		ADD(text, "%scontainer %.12s", *text ? " " : "", workload->container_id);
	if (!*text && *workload->unit)
		ADD(text, "unit %s", workload->unit);
	return text;
}

/* An agent's page leaves addresses out. */
static bool has_address(const struct endpoint *endpoint)
{
	return memcmp(endpoint->address, (uint8_t[16]){}, sizeof(endpoint->address)) != 0;
}

static bool is_known(const struct process *process)
{
	return process->pid || *process->comm;
}

const char *words_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

const char *words_writer(const struct finding *finding, char text[PHRASE_SIZE])
{
	size_t count = 0;

	while (count < FINDING_PIDS && finding->pids[count])
		count++;
	words_process(&finding->process, text);
	if (has_address(&finding->sender)) {
		char address[ENDPOINT_SIZE];

		endpoint_format(&finding->sender, address);
		*strrchr(address, ':') = '\0';
		snprintf(text, PHRASE_SIZE, "the client at %s", address);
	} else if (finding->frames) {
		snprintf(text, PHRASE_SIZE, "the server");
	}
	if (count > 1)
		ADD(text, " (%s%zu processes)", finding->more_pids ? "over " : "", count);
	return text;
}

const char *words_service(const struct finding *finding, char text[PHRASE_SIZE])
{
	endpoint_format(&finding->service, text);
	if (!has_address(&finding->service))
		snprintf(text, PHRASE_SIZE, "port %u", finding->service.port);
	else if (finding->many_ports)
		memcpy(strrchr(text, ':'), ":*", sizeof(":*"));
	return text;
}

const char *words_remote(const struct finding *finding, char text[PHRASE_SIZE])
{
	if (!has_address(&finding->remote))
		return "the remote sender";
	endpoint_format(&finding->remote, text);
	if (!finding->remote.port)
		*strrchr(text, ':') = '\0';
	return text;
}

bool summary_is_blind(const struct summary *summary)
{
	return summary->captures && !summary->holds && !summary->writes &&
	       (summary->blind_captures == summary->captures ||
		summary->connections == summary->one_way_connections);
}

const char *words_capture_gap(const struct summary *summary, char text[PHRASE_SIZE])
{
	*text = '\0';
	if (summary->captures && !summary->tcp_packets)
		ADD(text,
		    "The capture has no TCP in its %" PRIu64
		    " packet%s, so it can't show a stall. Check its interface and its filter. If "
		    "Windows' pktmon took it on Wi-Fi, relabel it with: editcap -T ieee-802-11 "
		    "FILE new.pcapng",
		    summary->packets, words_plural(summary->packets));
	else if (summary->captures && !summary->connections)
		ADD(text, "The capture has TCP but no data, so it can't show a stall. It may have "
			  "one direction only; capture both while the slow requests run.");
	else if (summary->one_way_connections)
		ADD(text,
		    "%" PRIu64 " of %" PRIu64 " connection%s had only one direction captured, "
		    "which can't show a stall; capture both.",
		    summary->one_way_connections, summary->connections,
		    words_plural(summary->connections));
	else if (summary->blind_captures && summary->captures > 1)
		ADD(text, "%u of %u captures can't show a stall; the warnings say why.",
		    summary->blind_captures, summary->captures);
	else if (summary->blind_captures)
		ADD(text, "The capture has no ACK without data, so it can't show a delayed one. "
			  "Capture again, with no filter on TCP's flags or on length, from before "
			  "a connection opens.");
	return text;
}

const char *words_bounds(const struct finding *finding, char text[PHRASE_SIZE])
{
	*text = '\0';
	if (finding->upper_bounds && finding->upper_bounds < finding->stalls)
		ADD(text,
		    "For %" PRIu64
		    " of the stalls the time is an upper bound, as the write was not seen.",
		    finding->upper_bounds);
	else if (finding->upper_bounds)
		ADD(text, "The times are upper bounds, as the writes were not seen.");
	return text;
}

const char *words_finding(const struct finding *finding, char text[PHRASE_SIZE])
{
	char service[PHRASE_SIZE];
	bool serves = finding->role == ROLE_SERVER;

	*text = '\0';
	if (!finding->service.port) {
		ADD(text, "All other processes");
		return text;
	}
	words_service(finding, service);
	if (finding->cause == CAUSE_SUSPECTED)
		ADD(text, "%s", WORDS(remote, finding));
	else
		ADD(text, "%s", WORDS(writer, finding));
	if (serves && finding->cause != CAUSE_SUSPECTED)
		ADD(text, " at %s", service);
	if (is_known(&finding->peer.process))
		ADD(text, " > %s%s%s", WORDS(process, &finding->peer.process), serves ? "" : " at ",
		    serves ? "" : service);
	else
		ADD(text, " > %s", serves ? "its clients" : service);
	return text;
}

const char *words_stalls(const struct finding *finding, char text[PHRASE_SIZE])
{
	*text = '\0';
	if (finding->exchanges > 1 && finding->impact != IMPACT_HARMLESS)
		ADD(text, "%" PRIu64 " of %" PRIu64 " %s stalled", finding->stalled_exchanges,
		    finding->exchanges, finding->role == ROLE_SERVER ? "replies" : "exchanges");
	else
		ADD(text, "%" PRIu64 " stall%s", finding->stalls, words_plural(finding->stalls));
	return text;
}

const char *words_totals(const struct finding *finding, char text[PHRASE_SIZE])
{
	*text = '\0';
	if (finding->stalls) {
		words_stalls(finding, text);
		if (finding->exchanges > 1 && finding->impact != IMPACT_HARMLESS &&
		    finding->stalls > finding->stalled_exchanges)
			ADD(text, " %" PRIu64 " times", finding->stalls);
		if (finding->stalls > 1)
			ADD(text, ", %s each", DURATION(finding->stalled_us / finding->stalls));
		ADD(text, ", %s%s", DURATION(finding->stalled_us),
		    finding->stalls > 1 ? " in all" : "");
	} else if (finding->waits) {
		ADD(text, "%" PRIu64 " %s, %s", finding->waits,
		    finding->cause == CAUSE_SUSPECTED ? "suspected stalls" : "waits for an ACK",
		    DURATION(finding->waited_us));
	} else if (finding->cause == CAUSE_SEND_BUFFER) {
		ADD(text, "limited by its send buffer for %s",
		    DURATION(finding->traffic.sndbuf_limited_us));
	} else {
		ADD(text, "%llu writes in %u segments", finding->traffic.writes,
		    finding->traffic.segments_out);
	}
	return text;
}

const char *words_delayed(const struct finding *finding, char text[PHRASE_SIZE])
{
	const struct delayed *delayed = &finding->delayed;

	*text = '\0';
	if (!delayed->requests)
		return text;
	ADD(text, "%s%" PRIu64, delayed->of ? "" : "At least ", delayed->requests);
	if (delayed->of)
		ADD(text, " of %" PRIu64, delayed->of);
	ADD(text, " request%s to :%u waited for these: typically %s, in %s%u stall%s",
	    words_plural(delayed->of ?: delayed->requests), delayed->port,
	    DURATION(delayed->median_us), delayed->max_stalls > 1 ? "up to " : "",
	    delayed->max_stalls, words_plural(delayed->max_stalls));
	return text;
}

const char *words_via(const struct via *via, char text[PHRASE_SIZE])
{
	const char *shared = NULL;

	*text = '\0';
	for (const struct hop *hop = via ? via->hops : NULL; via && hop < via->hops + via->count;
	     hop++) {
		ADD(text, "%s%s%s%s", *text ? " > " : "", hop->comm, *hop->over ? ", over " : "",
		    hop->over);
		shared = shared ?: hop->other_clients ? hop->comm : NULL;
	}
	if (shared)
		ADD(text, "; %s has other clients, so these calls may be theirs", shared);
	return text;
}

const char *words_share(const struct finding *finding, uint64_t stalls, char text[PHRASE_SIZE])
{
	*text = '\0';
	if (stalls < finding->stalls)
		ADD(text, " in %" PRIu64 " of %" PRIu64 " stalls", stalls, finding->stalls);
	return text;
}

const char *words_cause(const struct finding *finding, char text[PHRASE_SIZE])
{
	*text = '\0';
	ADD(text, "%s%s", cause_table[finding->cause].title,
	    WORDS(share, finding, finding->cause_stalls));
	return text;
}

const char *words_sizes(uint32_t first, const struct write_pattern *pattern, char text[PHRASE_SIZE])
{
	uint32_t sizes[NP_HELD_WRITES + 2] = { first };

	memcpy(sizes + 1, pattern->write_bytes, sizeof(pattern->write_bytes));
	*text = '\0';
	for (const uint32_t *size = sizes + !first, *next; *size; size = next) {
		for (next = size; *next == *size;)
			next++;
		ADD(text, "%s%u B", *text ? ", then " : "", *size);
		if (next - size == 2)
			ADD(text, " twice");
		else if (next - size > 2)
			ADD(text, " %td times", next - size);
	}
	return text;
}

const char *words_site(const struct site *site, char text[PHRASE_SIZE])
{
	const struct write_pattern *pattern = &site->pattern;
	char sizes[PHRASE_SIZE];

	*text = '\0';
	ADD(text, "%s%" PRIu64 " stall%s, %s", site->status == STATUS_NEW ? "new: " : "",
	    site->stalls, words_plural(site->stalls), DURATION(site->stalled_us));
	if (*words_sizes(pattern->ahead_bytes ? pattern->previous_write_bytes : 0, pattern, sizes))
		ADD(text, "; %s", sizes);
	return text;
}

const char *words_reason(enum reason reason)
{
#define PHRASE(id, name, phrase) phrase,
	return (const char *[]){ REASONS(PHRASE) }[reason];
}

static void say_change(const struct step *step, char text[PHRASE_SIZE])
{
	if (step->kind == STEP_PINGPONG)
		ADD(text, "ping-pong %s", step->on ? "on" : "off");
	else
		ADD(text, "%s", step->on ? "delayed > quick" : "quick > delayed");
	ADD(text, ": %s", words_reason(step->reason));
	if (step->quick)
		ADD(text, "; %u credit%s%s", step->quick, step->quick == 1 ? "" : "s",
		    step->kind == STEP_MODE && !step->on ? " unused" : "");
}

const char *words_step(const struct step *step, char text[PHRASE_SIZE])
{
	static const char *const formats[STEP_COUNT] = {
		[STEP_WRITE] = "write %s",
		[STEP_HOLD] = "%s held",
		[STEP_SEGMENT] = "%s",
		[STEP_RELEASE] = "%s released",
		[STEP_ACK] = "ACK",
		[STEP_READ] = "read",
		[STEP_ACK_PUT_OFF] = "ACK put off",
		[STEP_TIMER] = "delayed-ACK timer fires",
	};
	char size[DURATION_SIZE] = "data";

	*text = '\0';
	if (step->bytes)
		snprintf(size, sizeof(size), "%u B", step->bytes);
	if (step_changes_mode(step))
		say_change(step, text);
	else
		ADD(text, formats[step->kind], size);
	if (step->evidence == EVIDENCE_INFERRED)
		ADD(text, " (inferred)");
	return text;
}

const char *words_objection(const struct finding *finding)
{
	if (!finding->service.port)
		return "it stands for many programs; narrow the scope";
	if (finding->impact == IMPACT_HARMLESS)
		return "its holds are harmless";
	if (finding->advice == ADVICE_LEAVE_NAGLE_ON)
		return "a trial has shown that it gains nothing";
	if (finding->cause == CAUSE_CORK)
		return "TCP_CORK holds the bytes, and overrides TCP_NODELAY";
	if (finding->cause == CAUSE_MSG_MORE)
		return "MSG_MORE holds the bytes, and overrides TCP_NODELAY";
	if (finding->cause == CAUSE_LOSS)
		return "the bytes wait behind a lost packet";
	if (finding->cause == CAUSE_SUSPECTED)
		return "the sender is on another host, or outside the scope";
	if (cause_table[finding->cause].group != CAUSE_DELAYED_ACK)
		return "it is not Nagle that holds the bytes";
	return finding->pids[0] ? NULL : "its process is outside this PID namespace";
}

/* A user can choose a unit's name, which goes into a command that someone will paste. */
const char *words_lasting_unit(const struct workload *workload)
{
	const char *unit = workload ? workload->unit : "", *type = strrchr(unit, '.') ?: "";

	/* A scope, or a unit of systemd-run, is not made again. */
	return (!strcmp(type, ".service") || !strcmp(type, ".socket")) &&
			       isalnum((unsigned char)*unit) && !unit[strspn(unit, UNIT_LETTERS)] &&
			       !text_starts(unit, "run-")
		       ? unit
		       : NULL;
}

/* A process chooses its own name, so no name goes into a command that someone will paste. */
const char *words_command(const struct finding *finding, const char *command,
			  char text[PHRASE_SIZE])
{
	snprintf(text, PHRASE_SIZE, "sudo nagleprobe %s -p %s", command, finding->target);
	for (size_t i = 0; !*finding->target && i < COMMAND_PIDS && finding->pids[i]; i++)
		ADD(text, "%s%u", i ? "," : "", finding->pids[i]);
	return text;
}

const char *words_rule(const struct rule_report *rule, char text[SENTENCE_SIZE])
{
	snprintf(text, SENTENCE_SIZE, "Rule %s is %s", rule->id,
		 !rule->in_force
			 ? "saved but NOT in force ('sudo nagleprobe fix --restore' puts it back)"
		 : rule->saved ? "in force"
			       : "in force but not saved");
	if (rule->in_force)
		text_append(text, SENTENCE_SIZE, ", and has changed %" PRIu64 " socket%s",
			    rule->sockets, words_plural(rule->sockets));
	text_append(text, SENTENCE_SIZE, ": TCP_NODELAY on %s.",
		    rule->matches ?: "some connections");
	if (rule->missed)
		text_append(text, SENTENCE_SIZE, " It missed a stall above: %s.", rule->missed);
	return text;
}
