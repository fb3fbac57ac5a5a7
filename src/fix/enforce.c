#include "fix/enforce.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/util.h"

#ifdef __clang_analyzer__ /* It takes no function of a system header to free anything. */
#include <bpf/libbpf.h>
#define bpf_object__destroy_skeleton(skeleton) free(skeleton)
#endif
#include "rules.skel.h"

#define BPF_ROOT "/sys/fs/bpf"
#define PIN_FOLDER BPF_ROOT "/nagleprobe"
#define PIN PIN_FOLDER "/link"
#define FRESH_PIN PIN_FOLDER "/next"
#define MOST_MAPS 8
#define TABLE_BYTES (NP_RULES * sizeof(struct np_rule))
#define INSTEAD                                                                                    \
	"Set TCP_NODELAY in the program; until then, 'nagleprobe try --keep' cures the "           \
	"connections that are open"

/* Only the true root lacks this file. A container's own would not outlast the container. */
static int root_cgroup_open(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	int root = -1;

	while (mounts && root < 0 && (mount = getmntent(mounts))) {
		if (!strcmp(mount->mnt_type, "cgroup2"))
			root = open(mount->mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (root >= 0 && (faccessat(root, "cgroup.procs", F_OK, 0) ||
				  !faccessat(root, "cgroup.type", F_OK, 0))) {
			close(root);
			root = -1;
		}
	}
	if (mounts)
		endmntent(mounts);
	return root;
}

/* The change that let BPF set TCP_NODELAY also brought this function. */
static bool kernel_can_set_option(void)
{
	struct btf *btf;
	bool can;

	if (!getenv("NAGLEPROBE_DEBUG"))
		libbpf_set_print(NULL);
	btf = btf__load_vmlinux_btf();
	can = btf && btf__find_by_name_kind(btf, "sk_setsockopt", BTF_KIND_FUNC) > 0;
	btf__free(btf);
	return can;
}

bool enforce_is_possible(void)
{
	int root = root_cgroup_open();
	uint32_t flags = 0, count = 0;
	const char *problem = NULL;

	if (!kernel_can_set_option())
		problem = "a rule needs Linux 6.1 or later, with BTF";
	else if (root < 0)
		problem = "a rule needs the root of cgroup v2, which is not mounted here; run this "
			  "on "
			  "the host, or mount it with 'mount -t cgroup2 none FOLDER'";
	else if (bpf_prog_query(root, BPF_CGROUP_SOCK_OPS, 0, &flags, NULL, &count))
		problem = "the kernel would not list the root cgroup's programs; a rule needs "
			  "CONFIG_CGROUP_BPF, and root with all its capabilities";
	else if (count && flags != BPF_F_ALLOW_MULTI)
		problem = "another sockops program is attached to the root cgroup exclusively (see "
			  "'bpftool cgroup tree'); attach it with 'multi' to let others beside it";
	if (root >= 0)
		close(root);
	if (problem)
		log_error("nothing was changed: %s. " INSTEAD, problem);
	return !problem;
}

/* Takes the descriptor. */
static bool info_read(int fd, void *info, uint32_t size)
{
	bool is_read = fd >= 0 && !bpf_obj_get_info_by_fd(fd, info, &size);

	if (fd >= 0)
		close(fd);
	return is_read;
}

/* A link can be detached and stay pinned. Returns a descriptor, or a negative errno. */
static int pinned_map_open(const char *name, uint32_t value_size)
{
	uint32_t ids[MOST_MAPS] = {};
	struct bpf_prog_info program = { .nr_map_ids = MOST_MAPS, .map_ids = (uintptr_t)ids };
	struct bpf_link_info link = {};

	if (access(PIN, F_OK) || !info_read(bpf_obj_get(PIN), &link, sizeof(link)) ||
	    !info_read(bpf_prog_get_fd_by_id(link.prog_id), &program, sizeof(program)))
		return -errno;
	for (size_t i = 0; link.cgroup.cgroup_id && i < MOST_MAPS && ids[i]; i++) {
		struct bpf_map_info map = {};

		if (info_read(bpf_map_get_fd_by_id(ids[i]), &map, sizeof(map)) &&
		    !strcmp(map.name, name))
			return map.value_size == value_size ? bpf_map_get_fd_by_id(ids[i])
							    : -EPROTO;
	}
	return -ENOENT;
}

static struct np_rule *table_map(int map)
{
	void *table = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	return table == MAP_FAILED ? NULL : table;
}

_Static_assert(NP_PEERS <= NP_RULE_LIST, "a rule has room for each --peer");

static struct np_rule rule_pack(const struct rule *rule)
{
	const struct np_selection *from = &rule->selects;
	struct np_rule packed = { .comms = { from->comms[0] },
				  .ports = { from->ports[0] },
				  .comm_count = from->comm_count,
				  .peer_count = from->peer_count,
				  .port_count = 1,
				  .layout = NP_RULE_LAYOUT,
				  .roles = rule->roles,
				  .id = rule->id,
				  .changed = rule->changed };

	memcpy(packed.peers, from->peers, sizeof(from->peers));
	return packed;
}

static struct rule rule_unpack(const struct np_rule *from)
{
	struct rule rule = { .selects = { .comms = { from->comms[0] },
					  .ports = { from->ports[0] },
					  .comm_count = from->comm_count,
					  .peer_count = from->peer_count,
					  .port_count = 1 },
			     .roles = from->roles,
			     .id = from->id,
			     .changed = from->changed };

	memcpy(rule.selects.peers, from->peers, sizeof(rule.selects.peers));
	return rule;
}

const char *enforce_read(struct rules *rules)
{
	int map = pinned_map_open("np_rules", sizeof(struct np_rule));
	struct np_rule packed = { .layout = NP_RULE_LAYOUT };

	rules->count = 0;
	while (map >= 0 && !bpf_map_lookup_elem(map, &(uint32_t){ rules->count }, &packed) &&
	       packed.roles && packed.layout == NP_RULE_LAYOUT)
		rules->each[rules->count++] = rule_unpack(&packed);
	if (map >= 0)
		close(map);
	if (map == -EPROTO || (packed.roles && packed.layout != NP_RULE_LAYOUT))
		return "a newer nagleprobe put the rules in force, and is needed to read them";
	return map >= 0 || map == -ENOENT ? NULL
					  : "only root, with CAP_SYS_ADMIN, can ask the kernel "
					    "what is in force; run it with sudo";
}

void enforce_count(uint32_t id, uint64_t sockets)
{
	int map = pinned_map_open("np_rules", sizeof(struct np_rule));
	struct np_rule *table = table_map(map);

	for (size_t i = 0; table && i < NP_RULES; i++)
		if (table[i].id == id)
			__atomic_fetch_add(&table[i].changed, sockets, __ATOMIC_RELAXED);
	if (table)
		munmap(table, TABLE_BYTES);
	if (map >= 0)
		close(map);
}

void enforce_name_listener(int socket, const struct endpoint *local, const struct rule *rule)
{
	int map = pinned_map_open("np_listeners", sizeof(struct np_listener));
	struct np_listener_key key = { .port = local->port };
	socklen_t size = sizeof(key.netns);
	struct np_listener listener = {};

	if (map < 0)
		return;
	memcpy(key.address, local->address, sizeof(key.address));
	if (!key.address[3] && key.address[2] == htonl(0xffff))
		key.address[2] = 0;
	if (!getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &key.netns, &size)) {
		bpf_map_lookup_elem(map, &key, &listener);
		memcpy(listener.comm, rule->selects.comms[0].bits, sizeof(listener.comm));
		bpf_map_update_elem(map, &key, &listener, BPF_ANY);
	}
	close(map);
}

static int port_compare(const void *a, const void *b)
{
	return ((const struct rule *)a)->selects.ports[0] -
	       ((const struct rule *)b)->selects.ports[0];
}

/* What is known of listeners carries over. */
static bool program_load(struct rules_bpf *skeleton, const struct rules *rules)
{
	int listeners = pinned_map_open("np_listeners", sizeof(struct np_listener));
	struct rules *sorted = xcopy(rules, sizeof(*rules));
	bool is_loaded;

	qsort(sorted->each, sorted->count, sizeof(*sorted->each), port_compare);
	for (size_t i = sorted->count; i--;)
		skeleton->rodata_ports->first_rule[sorted->each[i].selects.ports[0]] = i + 1;
	if (listeners >= 0) {
		bpf_map__reuse_fd(skeleton->maps.np_listeners, listeners);
		close(listeners);
	}
	is_loaded = !rules_bpf__load(skeleton);
	for (uint32_t i = 0; is_loaded && i < sorted->count; i++) {
		struct np_rule packed = rule_pack(&sorted->each[i]);

		is_loaded = !bpf_map_update_elem(bpf_map__fd(skeleton->maps.np_rules), &i, &packed,
						 BPF_ANY);
	}
	free(sorted);
	return is_loaded;
}

static bool pin_folder_make(void)
{
	struct statfs filesystem;

	if (statfs(BPF_ROOT, &filesystem) ||
	    (filesystem.f_type != BPF_FS_MAGIC &&
	     mount("bpf", BPF_ROOT, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700")))
		return false;
	return (!mkdir(PIN_FOLDER, 0700) || errno == EEXIST) &&
	       (!unlink(FRESH_PIN) || errno == ENOENT);
}

/* An unpinned link goes only some time later, and would change connections until then. */
static void link_drop(int link)
{
	if (link >= 0) {
		bpf_link_detach(link);
		close(link);
	}
}

static bool program_replace(const struct rules *rules)
{
	struct rules_bpf *skeleton = rules_bpf__open();
	int root = root_cgroup_open(), link = -1;
	bool is_pinned;

	if (skeleton && program_load(skeleton, rules) && pin_folder_make())
		link = bpf_link_create(bpf_program__fd(skeleton->progs.np_rules_apply), root,
				       BPF_CGROUP_SOCK_OPS, NULL);
	is_pinned = link >= 0 && !bpf_obj_pin(link, FRESH_PIN) && !rename(FRESH_PIN, PIN);
	if (is_pinned) {
		close(link);
	} else {
		log_error("can't put the rules in force under " PIN_FOLDER
			  ": %s; NAGLEPROBE_DEBUG=1 "
			  "prints the kernel's reasons. " INSTEAD,
			  strerror(errno));
		link_drop(link);
	}
	if (root >= 0)
		close(root);
	rules_bpf__destroy(skeleton);
	return is_pinned;
}

bool enforce_write(const struct rules *rules)
{
	int old = bpf_obj_get(PIN);

	if (rules->count && !program_replace(rules))
		return false;
	link_drop(old);
	if (!rules->count) {
		unlink(PIN);
		unlink(FRESH_PIN);
		rmdir(PIN_FOLDER);
	}
	return true;
}
