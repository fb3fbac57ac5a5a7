#include "fix/enforce.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "fix/links.h"
#include "os/procfs.h"

#ifdef __clang_analyzer__ /* It takes no function of a system header to free anything. */
#include <bpf/libbpf.h>
#define bpf_object__destroy_skeleton(skeleton) free(skeleton)
#endif
#include "rules.skel.h"

#define TABLE_BYTES (NP_RULES * sizeof(struct np_rule))

struct loaded {
	struct rules_bpf *skeleton;
	struct rules sorted;
	bool by_any_name;
	swept_fn *visit;
	void *context;
};

static void libbpf_hush(void)
{
	if (!getenv("NAGLEPROBE_DEBUG"))
		libbpf_set_print(NULL);
}

bool enforce_is_possible(void)
{
	const char *problem;

	libbpf_hush();
	problem = links_objection() ?: links_obstacle();
	if (problem)
		log_error("nothing was changed: %s. " INSTEAD, problem);
	return !problem;
}

_Static_assert(NP_PEERS <= NP_RULE_LIST, "a rule has room for each --peer");

static struct np_rule rule_pack(const struct rule *rule)
{
	const struct np_selection *from = &rule->selects;
	struct np_rule packed = { .comm = from->comms[0],
				  .place = rule_place(rule),
				  .port = from->ports[0],
				  .comm_count = from->comm_count,
				  .peer_count = from->peer_count,
				  .layout = NP_RULE_LAYOUT,
				  .roles = rule->roles,
				  .id = rule->id,
				  .changed = rule->changed };
	size_t digits = MIN(strlen(rule->in), sizeof(packed.container.bits));

	memcpy(packed.in, rule->in, strlen(rule->in));
	memcpy(packed.container.bits, rule->in, digits);
	memset(packed.container.mask, 0xff, digits);
	memcpy(packed.peers, from->peers, sizeof(from->peers));
	return packed;
}

static struct rule rule_unpack(const struct np_rule *from)
{
	struct rule rule = { .selects = { .comms = { from->comm },
					  .ports = { from->port },
					  .comm_count = from->comm_count,
					  .peer_count = from->peer_count,
					  .port_count = 1 },
			     .roles = from->roles,
			     .id = from->id,
			     .changed = from->changed };

	memcpy(rule.in, from->in, sizeof(rule.in) - 1);
	memcpy(rule.selects.peers, from->peers, sizeof(rule.selects.peers));
	return rule;
}

/* Takes the descriptor. NULL for a table in a layout that this program does not know. */
static struct np_rule *table_map(int map)
{
	struct bpf_map_info info = {};
	struct np_rule *table = MAP_FAILED;

	if (!bpf_obj_get_info_by_fd(map, &info, &(uint32_t){ sizeof(info) }) &&
	    info.value_size == sizeof(*table))
		table = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
	close(map);
	return table == MAP_FAILED || table->layout > NP_RULE_LAYOUT ? NULL : table;
}

const char *enforce_read(struct rules *rules)
{
	uint32_t link = 0;
	int map;

	rules->count = 0;
	if (links_objection())
		return links_objection();
	while ((map = links_next_map(&link)) >= 0) {
		struct np_rule *table = table_map(map);

		if (!table)
			return "a newer nagleprobe put the rules in force, and is needed to read "
			       "them";
		for (size_t i = 0; i < NP_RULES && table[i].roles; i++) {
			struct rule rule = rule_unpack(&table[i]);

			rules_add(rules, &rule);
		}
		munmap(table, TABLE_BYTES);
	}
	return map == -ENOENT ? NULL
			      : "only root, with CAP_SYS_ADMIN, can ask the kernel what is in "
				"force; run it with sudo";
}

void enforce_count(uint32_t id, uint64_t sockets)
{
	struct np_rule *table = table_map(links_next_map(&(uint32_t){ 0 }));

	for (size_t i = 0; table && i < NP_RULES; i++)
		if (table[i].id == id)
			__atomic_fetch_add(&table[i].changed, sockets, __ATOMIC_RELAXED);
	if (table)
		munmap(table, TABLE_BYTES);
}

static int port_compare(const void *a, const void *b)
{
	return ((const struct rule *)a)->selects.ports[0] -
	       ((const struct rule *)b)->selects.ports[0];
}

static bool program_load(struct loaded *loaded, const struct rules *rules)
{
	struct rules_bpf *skeleton;
	struct rule *each = loaded->sorted.each;
	bool is_loaded;

	libbpf_hush();
	skeleton = loaded->skeleton = rules_bpf__open();
	if (!skeleton)
		return false;
	loaded->sorted = *rules;
	qsort(each, rules->count, sizeof(*each), port_compare);
	skeleton->rodata_ports->host_netns = procfs_netns(1);
	for (size_t i = rules->count; i--;) {
		skeleton->rodata_ports->first_rule[each[i].selects.ports[0]] = i + 1;
		skeleton->rodata_ports->has_named_server |=
			each[i].selects.comm_count && (each[i].roles & NP_RULE_SERVER);
	}
	is_loaded = !rules_bpf__load(skeleton);
	for (uint32_t i = 0; is_loaded && i < rules->count; i++) {
		struct np_rule packed = rule_pack(&each[i]);

		is_loaded = !bpf_map_update_elem(bpf_map__fd(skeleton->maps.np_rules), &i, &packed,
						 BPF_ANY);
	}
	return is_loaded;
}

/* By the very code that judges new connections. */
static const struct rule *rule_of(const struct loaded *loaded, const struct swept *swept)
{
	struct np_question *asked = &loaded->skeleton->bss->asked;
	uint64_t descriptor = swept->copy;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &descriptor,
		    .ctx_size_in = sizeof(descriptor));

	*asked = (struct np_question){ .any_name = loaded->by_any_name,
				       .any_peer = swept->socket->listens };
	memcpy(asked->comm, swept->process.comm, strnlen(swept->process.comm, NP_COMM_LEN - 1));
	memcpy(asked->remote, swept->socket->remote.address, sizeof(asked->remote));
	return !bpf_prog_test_run_opts(bpf_program__fd(loaded->skeleton->progs.np_rules_ask),
				       &run) &&
			       run.retval < loaded->sorted.count
		       ? &loaded->sorted.each[run.retval]
		       : NULL;
}

/* Of the processes that share a listener, one that a rule names speaks for it. */
static bool listener_name(void *context, struct swept *swept)
{
	const struct loaded *loaded = context;
	const struct np_question *asked = &loaded->skeleton->bss->asked;
	struct np_listener listener = { .id = clock_ns(CLOCK_MONOTONIC) };
	const struct rule *rule;

	if (!swept->socket->listens || swept->copy < 0)
		return true;
	rule = rule_of(loaded, swept);
	listener.socket = asked->socket;
	memcpy(listener.comm, asked->comm, sizeof(listener.comm));
	bpf_map_update_elem(bpf_map__fd(loaded->skeleton->maps.np_listeners), &swept->copy,
			    &listener, rule ? BPF_ANY : BPF_NOEXIST);
	return rule;
}

static void listeners_name(struct loaded *loaded)
{
	if (loaded->skeleton->rodata_ports->has_named_server)
		sweep(&loaded->sorted, listener_name, loaded);
}

/* Listeners are named before the program is replaced, and again for those that opened meanwhile. */
bool enforce_write(const struct rules *rules)
{
	struct loaded *loaded = xalloc(sizeof(*loaded));
	bool is_done = rules->count ? program_load(loaded, rules) : links_replace(-1);

	if (is_done && rules->count) {
		listeners_name(loaded);
		is_done = links_replace(bpf_program__fd(loaded->skeleton->progs.np_rules_apply));
	}
	if (!is_done)
		log_error("can't change the rules that are in force: %s; NAGLEPROBE_DEBUG=1 prints "
			  "the kernel's reasons. " INSTEAD,
			  strerror(errno));
	else if (rules->count)
		listeners_name(loaded);
	rules_bpf__destroy(loaded->skeleton);
	free(loaded);
	return is_done;
}

/* One that is out of reach can't be asked about, and is passed on if its process's name fits. */
static bool connection_visit(void *context, struct swept *swept)
{
	const struct loaded *loaded = context;

	if (swept->socket->listens)
		return true;
	if (swept->copy >= 0)
		swept->rule = rule_of(loaded, swept);
	else if (!selection_has_comm(&swept->rule->selects, swept->process.comm))
		return false;
	return swept->rule && loaded->visit(loaded->context, swept);
}

bool enforce_each_open(const struct rules *rules, bool by_any_name, swept_fn *visit, void *context)
{
	struct loaded *loaded = xalloc(sizeof(*loaded));
	bool is_loaded = rules->count && program_load(loaded, rules);

	loaded->by_any_name = by_any_name;
	loaded->visit = visit;
	loaded->context = context;
	if (is_loaded)
		sweep(rules, connection_visit, loaded);
	rules_bpf__destroy(loaded->skeleton);
	free(loaded);
	return is_loaded;
}
