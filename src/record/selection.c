#include "record/selection.h"

#include <arpa/inet.h>

#define ALL_BITS 128
#define IPV4_PREFIX_BITS 96
#define TOO_MANY "within the limit of 16; use a shorter list"

static struct np_pattern pattern_of(const void *bytes, unsigned int bits)
{
	struct np_pattern pattern = {};
	uint8_t *mask = (uint8_t *)pattern.mask;

	memcpy(pattern.bits, bytes, sizeof(pattern.bits));
	for (unsigned int bit = 0; bit < bits; bit++)
		mask[bit / 8] |= 0x80 >> bit % 8;
	pattern.bits[0] &= pattern.mask[0];
	pattern.bits[1] &= pattern.mask[1];
	return pattern;
}

static unsigned int pattern_bits(const struct np_pattern *pattern)
{
	return __builtin_popcountll(pattern->mask[0]) + __builtin_popcountll(pattern->mask[1]);
}

static bool number_parse(const char *text, unsigned long most, unsigned long *number)
{
	*number = strtoul(text, NULL, 10);
	return *text && !text[strspn(text, "0123456789")] && *number <= most;
}

/* The kernel keeps 15 bytes of a name, so a longer one matches by those. */
const char *selection_add_comm(struct np_selection *selection, const char *name)
{
	size_t length = strcspn(name, "*");
	bool is_prefix = name[length] && length < NP_COMM_LEN - 1;
	char kept[NP_COMM_LEN] = "";

	if (!*name || (name[length] && name[length + 1]))
		return "a process name, with * at the end only";
	if (selection->comm_count == NP_COMMS)
		return TOO_MANY;
	memcpy(kept, name, length < NP_COMM_LEN ? length : NP_COMM_LEN - 1);
	selection->comms[selection->comm_count++] =
		pattern_of(kept, is_prefix ? 8 * length : ALL_BITS);
	return NULL;
}

const char *selection_add_port(struct np_selection *selection, const char *number)
{
	unsigned long port;

	if (!number_parse(number, UINT16_MAX, &port) || !port)
		return "a whole number from 1 to 65535";
	if (selection->port_count == NP_PORTS)
		return TOO_MANY;
	selection->ports[selection->port_count++] = port;
	return NULL;
}

const char *selection_add_peer(struct np_selection *selection, const char *network)
{
	uint8_t address[16] = { [10] = 0xff, 0xff };
	const char *slash = strchr(network, '/');
	unsigned int skipped = strchr(network, ':') ? 0 : IPV4_PREFIX_BITS;
	unsigned long bits = ALL_BITS - skipped;
	char host[2 * INET6_ADDRSTRLEN];

	network += *network == '[';
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(network, "]/"), network);
	if (inet_pton(skipped ? AF_INET : AF_INET6, host, address + skipped / 8) != 1 ||
	    strstr(network, "]:") || (slash && !number_parse(slash + 1, bits, &bits)))
		return "an IP address or a network, such as 10.0.0.7, 10.0.0.0/24 or fd00::/8";
	if (selection->peer_count == NP_PEERS)
		return TOO_MANY;
	selection->peers[selection->peer_count++] = pattern_of(address, skipped + bits);
	return NULL;
}

bool selection_has_comm(const struct np_selection *selection, const char *comm)
{
	char name[NAME_SIZE];

	for (size_t i = 0; i < selection->comm_count; i++) {
		text_from_bytes((const char *)selection->comms[i].bits, NP_COMM_LEN, name,
				sizeof(name));
		if (!strncmp(comm, name,
			     strlen(name) + (pattern_bits(&selection->comms[i]) == ALL_BITS)))
			return true;
	}
	return !selection->comm_count;
}

bool selection_has_port(const struct np_selection *selection, uint16_t port)
{
	for (size_t i = 0; i < selection->port_count; i++)
		if (selection->ports[i] == port)
			return true;
	return !selection->port_count;
}

bool selection_has_peer(const struct np_selection *selection, const struct endpoint *remote)
{
	__u64 address[2];

	memcpy(address, remote->address, sizeof(address));
	for (size_t i = 0; i < selection->peer_count; i++)
		if (np_pattern_matches(&selection->peers[i], address))
			return true;
	return !selection->peer_count;
}

static void peer_say(const struct np_pattern *peer, char *text, size_t size)
{
	const struct in6_addr *address = (const void *)peer->bits;
	unsigned int skipped = IN6_IS_ADDR_V4MAPPED(address) ? IPV4_PREFIX_BITS : 0;
	char host[INET6_ADDRSTRLEN];

	text_append(text, size, "%s",
		    inet_ntop(skipped ? AF_INET : AF_INET6, address->s6_addr + skipped / 8, host,
			      sizeof(host)));
	if (pattern_bits(peer) < ALL_BITS)
		text_append(text, size, "/%u", pattern_bits(peer) - skipped);
}

size_t selection_count(const struct np_selection *selection, enum listed listed)
{
	const size_t counts[] = { selection->comm_count, selection->port_count,
				  selection->peer_count };

	return counts[listed];
}

const char *selection_item(const struct np_selection *selection, enum listed listed, size_t index,
			   char text[ITEM_SIZE])
{
	*text = '\0';
	if (listed == LISTED_COMMS) {
		text_from_bytes((const char *)selection->comms[index].bits, NP_COMM_LEN, text,
				NAME_SIZE);
		text_append(text, ITEM_SIZE, "%s",
			    pattern_bits(&selection->comms[index]) < ALL_BITS ? "*" : "");
	} else if (listed == LISTED_PORTS) {
		text_append(text, ITEM_SIZE, "%u", selection->ports[index]);
	} else {
		peer_say(&selection->peers[index], text, ITEM_SIZE);
	}
	return text;
}

const char *selection_words(const struct np_selection *selection, enum listed listed, char *text,
			    size_t size)
{
	char item[ITEM_SIZE];

	*text = '\0';
	for (size_t i = 0; i < selection_count(selection, listed); i++)
		text_append(text, size, "%s%s", i ? " or " : "",
			    selection_item(selection, listed, i, item));
	return selection_count(selection, listed) ? text : NULL;
}
