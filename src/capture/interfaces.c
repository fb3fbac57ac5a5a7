#include "capture/interfaces.h"

#define MOST_INTERFACES 65536
#define BYTE_ORDER_MARK 0x1a2b3c4d

enum block {
	INTERFACE = 1,
	OLD_PACKET,
	SIMPLE_PACKET,
	PACKET = 6,
	JOURNAL_ENTRY = 9,
	CUSTOM = 0xbad,
	CUSTOM_UNCOPIED = 0x40000bad,
	SECTION = 0x0a0d0d0a,
};

struct interfaces {
	struct unzip *file;
	bool is_pcapng, is_swapped;
	size_t left; /* of the block */
	uint32_t count, current, other_frames;
	uint16_t link_types[MOST_INTERFACES];
};

/* A block starts with its type and its length, and then says which interface it is of. */
struct block_start {
	uint32_t type, length;
	union {
		uint32_t word;
		uint16_t half;
	};
	uint32_t snap_length; /* of an interface */
};

static void block_note(struct interfaces *all, struct block_start *start)
{
	uint32_t type, word;
	uint16_t half;

	if (start->type == SECTION) {
		all->is_pcapng = true;
		all->is_swapped = start->word != BYTE_ORDER_MARK;
		all->count = 0;
	}
	type = all->is_swapped ? __builtin_bswap32(start->type) : start->type;
	word = all->is_swapped ? __builtin_bswap32(start->word) : start->word;
	half = all->is_swapped ? __builtin_bswap16(start->half) : start->half;
	all->left = all->is_swapped ? __builtin_bswap32(start->length) : start->length;
	all->current = type == PACKET ? word : type == OLD_PACKET ? half : 0;
	all->other_frames += all->is_pcapng &&
			     (type == JOURNAL_ENTRY || type == CUSTOM || type == CUSTOM_UNCOPIED);
	if (!all->is_pcapng) {
		all->left = SIZE_MAX;
	} else if (type == INTERFACE) {
		all->link_types[all->count++ % MOST_INTERFACES] = half;
		start->word = start->snap_length = 0;
	} else if (type == SIMPLE_PACKET && word > all->left - sizeof(*start)) {
		/* It leaves its kept length to the snap length, which libpcap is not told. */
		word = all->left - sizeof(*start);
		start->word = all->is_swapped ? __builtin_bswap32(word) : word;
	}
}

/* Never past a block's end, so that the last block begun is the one that libpcap is at. */
static ssize_t stream_read(void *cookie, char *out, size_t size)
{
	struct interfaces *all = cookie;
	struct block_start start = {};
	size_t count;

	if (all->left) {
		count = unzip_read(all->file, out, MIN(size, all->left));
	} else {
		unzip_peek(all->file, (uint8_t *)&start);
		if (all->is_pcapng && start.type == SECTION)
			return 0;
		count = unzip_read(
			all->file, &start,
			all->is_pcapng && (start.type == INTERFACE || start.type == INTERFACE << 24)
				? sizeof(start)
				: offsetof(struct block_start, snap_length));
		block_note(all, &start);
		memcpy(out, &start, MIN(count, size));
	}
	all->left -= MIN(count, all->left);
	return !count && unzip_problem(all->file) ? -1 : (ssize_t)count;
}

struct interfaces *interfaces_new(struct unzip *file)
{
	struct interfaces *all = xalloc(sizeof(*all));

	all->file = file;
	unzip_expect_binary(file);
	return all;
}

FILE *interfaces_open(struct interfaces *interfaces)
{
	interfaces->is_pcapng = false;
	interfaces->left = 0;
	return must(fopencookie(interfaces, "r", (cookie_io_functions_t){ .read = stream_read }));
}

uint32_t interfaces_other_frames(const struct interfaces *interfaces)
{
	return interfaces->other_frames;
}

int interfaces_link_type(const struct interfaces *interfaces)
{
	return interfaces->is_pcapng ? interfaces->link_types[interfaces->current % MOST_INTERFACES]
				     : -1;
}
