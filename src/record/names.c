#include "record/names.h"

#include <arpa/inet.h>

const char *const held_by_names[NP_HELD_COUNT] = {
	[NP_HELD_NAGLE] = "nagle",
	[NP_HELD_CORK] = "cork",
	[NP_HELD_MSG_MORE] = "msg_more",
	[NP_HELD_AUTOCORK] = "autocork",
};

const char *const released_by_names[NP_RELEASED_COUNT] = {
	[NP_RELEASED_ACK] = "ack",	 [NP_RELEASED_FULL_SEGMENT] = "full_segment",
	[NP_RELEASED_PUSH] = "push",	 [NP_RELEASED_NODELAY] = "nodelay",
	[NP_RELEASED_UNCORK] = "uncork", [NP_RELEASED_CLOSE] = "close",
	[NP_RELEASED_TIMER] = "timer",	 [NP_RELEASED_DISCARDED] = "discarded",
};

#define NAME(id, name, ...) name,
#define CAUSE(id, name, title, counts, group, advice, why)                                         \
	{ title, COUNTS_##counts, CAUSE_##group, ADVICE_##advice, why },
#define ADVICE_ENTRY(id, name, ...) { __VA_ARGS__ },
#define BASIS(id, name, impact, says) { IMPACT_##impact, says },

const char *const cause_names[CAUSE_COUNT] = { CAUSES(NAME) };
const char *const advice_names[ADVICE_COUNT] = { ADVICE(NAME) };
const struct cause_entry cause_table[CAUSE_COUNT] = { CAUSES(CAUSE) };
const struct advice_entry advice_table[ADVICE_COUNT] = { ADVICE(ADVICE_ENTRY) };

const char *const basis_names[BASIS_COUNT] = { BASES(NAME) };
const struct basis_entry basis_table[BASIS_COUNT] = { BASES(BASIS) };

const char *const impact_names[IMPACT_COUNT] = { NULL, "blocking", "unknown", "harmless" };
const char *const sequel_names[SEQUEL_COUNT] = { NULL, "write", "reply", "close" };
const char *const awaited_names[AWAITED_COUNT] = { NULL, "buffer", "ack", "nothing" };

const char *const reason_names[REASON_COUNT] = { REASONS(NAME) };
const char *const evidence_names[EVIDENCE_COUNT] = { "inferred", "observed" };
const char *const role_names[ROLE_COUNT] = { [ROLE_CLIENT] = "client", [ROLE_SERVER] = "server" };
const char *const mode_names[MODE_COUNT] = { [MODE_QUICK] = "quick", [MODE_DELAYED] = "delayed" };
const char *const side_names[SIDE_COUNT] = { [SIDE_WRITER] = "writer", [SIDE_PEER] = "peer" };

const char *const step_names[STEP_COUNT] = {
	[STEP_WRITE] = "write",	    [STEP_HOLD] = "hold", [STEP_SEGMENT] = "segment",
	[STEP_ACK] = "ack",	    [STEP_READ] = "read", [STEP_ACK_PUT_OFF] = "ack_put_off",
	[STEP_TIMER] = "timer",	    [STEP_MODE] = "mode", [STEP_PINGPONG] = "pingpong",
	[STEP_RELEASE] = "release",
};

const char *const wait_names[NP_WAIT_KINDS] = { "retransmit", "zero_window", "connect" };
const char *const verdict_names[TRIAL_VERDICTS] = { "inconclusive", "cured", "no_gain", "worse" };
const char *const status_names[STATUS_COUNT] = { NULL, "new", "known", "gone" };
const char *const record_names[RECORD_COUNT] = { RECORDS(NAME) };

const char *endpoint_format(const struct endpoint *endpoint, char text[ENDPOINT_SIZE])
{
	char address[INET6_ADDRSTRLEN];
	struct in6_addr raw;

	memcpy(&raw, endpoint->address, sizeof(raw));
	if (IN6_IS_ADDR_V4MAPPED(&raw))
		snprintf(text, ENDPOINT_SIZE, "%u.%u.%u.%u:%u", raw.s6_addr[12], raw.s6_addr[13],
			 raw.s6_addr[14], raw.s6_addr[15], endpoint->port);
	else
		snprintf(text, ENDPOINT_SIZE, "[%s]:%u",
			 inet_ntop(AF_INET6, &raw, address, sizeof(address)), endpoint->port);
	return text;
}

bool endpoint_parse(const char *text, struct endpoint *endpoint)
{
	const char *colon = strrchr(text, ':');
	size_t length = colon ? colon - text : 0;
	char address[ENDPOINT_SIZE] = "";
	unsigned long port;

	if (!length || length >= sizeof(address) || !colon[1] ||
	    colon[1 + strspn(colon + 1, "0123456789")])
		return false;
	port = strtoul(colon + 1, NULL, 10);
	*endpoint = (struct endpoint){ .address = { [10] = 0xff, 0xff }, .port = port };
	if (port > UINT16_MAX)
		return false;
	if (text[0] == '[' && colon[-1] == ']')
		return inet_pton(AF_INET6, memcpy(address, text + 1, length - 2),
				 endpoint->address) == 1;
	return inet_pton(AF_INET, memcpy(address, text, length), endpoint->address + 12) == 1;
}
