#include "live/probe/object.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <mntent.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#define NETNS_EXAMPLE "; give a path such as /run/netns/NAME or /proc/PID/ns/net"

static bool netns_resolve(const char *path, uint32_t *inode, char problem[PROBE_PROBLEM_SIZE])
{
	AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct statfs filesystem;
	struct stat status;

	if (fd < 0)
		return problem_set(problem, "can't open --netns '%s': %s" NETNS_EXAMPLE, path,
				   strerror(errno));
	if (fstatfs(fd, &filesystem) || filesystem.f_type != NSFS_MAGIC ||
	    ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET || fstat(fd, &status))
		return problem_set(problem, "--netns '%s' is not a network namespace" NETNS_EXAMPLE,
				   path);
	*inode = status.st_ino;
	return true;
}

/* A v1 hierarchy's id is the number before its controllers in /proc/self/cgroup. */
static uint32_t hierarchy_of_mount(const struct mntent *mount)
{
	AUTO_FILE *lines = fopen("/proc/self/cgroup", "re");

	for (char line[PATH_MAX], *rest; lines && fgets(line, sizeof(line), lines);) {
		uint32_t id = strtoul(line, &rest, 10);

		if (id && *rest++ == ':' && hasmntopt(mount, strsep(&rest, ",:")))
			return id;
	}
	return 0;
}

static uint32_t hierarchy_of_device(dev_t device)
{
	AUTO_FILE *mounts = fopen("/proc/self/mounts", "re");
	struct stat status;

	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));)
		if (!strcmp(mount->mnt_type, "cgroup") && !stat(mount->mnt_dir, &status) &&
		    status.st_dev == device)
			return hierarchy_of_mount(mount);
	return 0;
}

static bool cgroup_at(const char *path, struct np_config *settings)
{
	struct statfs filesystem;
	struct stat status;

	if (stat(path, &status) || !S_ISDIR(status.st_mode) || statfs(path, &filesystem))
		return false;
	settings->cgroup_id = status.st_ino;
	settings->cgroup_hierarchy =
		filesystem.f_type == CGROUP_SUPER_MAGIC ? hierarchy_of_device(status.st_dev) : 0;
	return settings->cgroup_hierarchy || filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

/* Also takes a path as /proc/PID/cgroup and systemctl print it, without the mount point. */
static bool cgroup_resolve(const char *path, struct np_config *settings,
			   char problem[PROBE_PROBLEM_SIZE])
{
	return cgroup_at(path, settings) ||
	       cgroup_at(FORMAT("/sys/fs/cgroup/%s", path), settings) ||
	       cgroup_at(FORMAT("/sys/fs/cgroup/unified/%s", path), settings) ||
	       problem_set(problem,
			   "--cgroup '%s' is not a cgroup; give a folder under /sys/fs/cgroup",
			   path);
}

bool scope_resolve(const struct scope *scope, struct np_config *settings,
		   char problem[PROBE_PROBLEM_SIZE])
{
	settings->kinds = (scope->pid_count ? NP_BY_PID : 0) |
			  (scope->selects.comm_count || scope->cgroup ? NP_BY_NAME : 0);
	settings->selects = scope->selects;
	return (!scope->netns || netns_resolve(scope->netns, &settings->netns, problem)) &&
	       (!scope->cgroup || cgroup_resolve(scope->cgroup, settings, problem));
}
