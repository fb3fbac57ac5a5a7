#include "fix/links.h"

#include <bpf/bpf.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "os/procfs.h"

/* What is mounted only in this process's own namespace goes with that. */
#define HOST "/proc/1/root"
#define BPF_ROOT "/sys/fs/bpf"
#define PIN_FOLDER HOST BPF_ROOT "/nagleprobe"
#define PIN PIN_FOLDER "/link"
#define MOST_MAPS 8

static bool is_hosts(const char *own, const char *hosts)
{
	struct stat one, other;

	return stat(own, &one) || stat(hosts, &other) ||
	       (one.st_dev == other.st_dev && one.st_ino == other.st_ino);
}

const char *links_objection(void)
{
	return procfs_in_pid_namespace() || !is_hosts("/", HOST)
		       ? "rules belong to the host, and this is a container; run it on the host"
		       : NULL;
}

/* Only the true root lacks this file. A container's own would not outlast the container. */
static int root_cgroup_open(void)
{
	AUTO_FILE *mounts = fopen("/proc/1/mounts", "re");
	const struct mntent *mount;
	int root = -1;

	while (mounts && root < 0 && (mount = getmntent(mounts))) {
		if (!strcmp(mount->mnt_type, "cgroup2"))
			root = open(FORMAT(HOST "%s", mount->mnt_dir),
				    O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (root >= 0 && (faccessat(root, "cgroup.procs", F_OK, 0) ||
				  !faccessat(root, "cgroup.type", F_OK, 0))) {
			close(root);
			root = -1;
		}
	}
	return root;
}

static bool host_has_bpffs(void)
{
	struct statfs filesystem;

	return !statfs(HOST BPF_ROOT, &filesystem) && filesystem.f_type == BPF_FS_MAGIC;
}

const char *links_obstacle(void)
{
	AUTO_FD root = root_cgroup_open();
	uint32_t flags = 0, count = 0;

	/* The change that let BPF set TCP_NODELAY also brought this function. */
	if (!kernel_has_name("sk_setsockopt"))
		return "a rule needs Linux 6.1 or later, with BTF";
	if (root < 0)
		return "a rule needs the root of cgroup v2, which is not mounted; mount it with "
		       "'mount -t cgroup2 none FOLDER'";
	if (bpf_prog_query(root, BPF_CGROUP_SOCK_OPS, 0, &flags, NULL, &count))
		return "the kernel would not list the root cgroup's programs; a rule needs "
		       "CONFIG_CGROUP_BPF, and root with all its capabilities";
	if (count && flags != BPF_F_ALLOW_MULTI)
		return "another sockops program is attached to the root cgroup exclusively (see "
		       "'bpftool cgroup tree'); attach it with 'multi' to let others beside it";
	if (!host_has_bpffs() && !is_hosts("/proc/self/ns/mnt", "/proc/1/ns/mnt"))
		return "the host has no BPF file system at " BPF_ROOT
		       ", and it can't be mounted from this mount namespace; run this outside it";
	return NULL;
}

/* Takes the descriptor. */
static bool info_read(int fd, void *info, uint32_t size)
{
	AUTO_FD taken = fd;

	return taken >= 0 && !bpf_obj_get_info_by_fd(taken, info, &size);
}

/* A link that was detached stays as long as its pin, and has no cgroup. */
int links_next_map(uint32_t *id)
{
	while (!bpf_link_get_next_id(*id, id)) {
		uint32_t ids[MOST_MAPS] = {};
		struct bpf_prog_info program = { .nr_map_ids = MOST_MAPS,
						 .map_ids = (uintptr_t)ids };
		struct bpf_link_info link = {};

		if (!info_read(bpf_link_get_fd_by_id(*id), &link, sizeof(link)) ||
		    link.type != BPF_LINK_TYPE_CGROUP || !link.cgroup.cgroup_id ||
		    !info_read(bpf_prog_get_fd_by_id(link.prog_id), &program, sizeof(program)) ||
		    strcmp(program.name, "np_rules_apply") != 0)
			continue;
		for (size_t i = 0; i < MOST_MAPS && ids[i]; i++) {
			struct bpf_map_info map = {};

			if (info_read(bpf_map_get_fd_by_id(ids[i]), &map, sizeof(map)) &&
			    !strcmp(map.name, "np_rules"))
				return bpf_map_get_fd_by_id(ids[i]);
		}
	}
	return -errno;
}

/* Until it is pinned, a new link ends with this process. */
static int link_make(int program)
{
	AUTO_FD root = root_cgroup_open();
	int link = -1;

	if (host_has_bpffs() ||
	    !mount("bpf", BPF_ROOT, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700"))
		link = bpf_link_create(program, root, BPF_CGROUP_SOCK_OPS, NULL);
	mkdir(PIN_FOLDER, 0700);
	unlink(PIN);
	if (link >= 0 && bpf_obj_pin(link, PIN)) {
		close(link);
		link = -1;
	}
	return link;
}

bool links_replace(int program)
{
	int link = program < 0 ? -1 : bpf_obj_get(PIN), map;
	struct bpf_link_info kept = {};

	if (link >= 0 && bpf_link_update(link, program, NULL)) {
		close(link);
		link = -1;
	}
	if (program >= 0 && !info_read(link >= 0 ? link : link_make(program), &kept, sizeof(kept)))
		return false;
	/* A link that only lost its pin would go on changing connections for some time. */
	for (uint32_t id = 0; (map = links_next_map(&id)) >= 0; close(map)) {
		link = id == kept.id ? -1 : bpf_link_get_fd_by_id(id);
		if (link >= 0 && (bpf_link_detach(link) | close(link)))
			return false;
	}
	if (program < 0) {
		unlink(PIN);
		rmdir(PIN_FOLDER);
	}
	return true;
}
