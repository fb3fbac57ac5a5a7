#include "os/net_cgroup.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Leaves `path` empty if no v1 hierarchy has the controller. The lines are "ID:NAMES:PATH". */
static void cgroup_of(pid_t pid, const char *controller, char path[PATH_MAX])
{
	char name[32], line[PATH_MAX];
	FILE *lines;

	snprintf(name, sizeof(name), "/proc/%d/cgroup", pid);
	lines = fopen(name, "re");
	*path = '\0';
	while (lines && fgets(line, sizeof(line), lines)) {
		char *rest = line;
		const char *names = strsep(&rest, ":") ? strsep(&rest, ":") : NULL;

		if (rest && strstr(names, controller))
			snprintf(path, PATH_MAX, "%.*s", (int)strcspn(rest, "\n"), rest);
	}
	if (lines)
		fclose(lines);
}

static void cgroup_enter(const char *controller, const char *path)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re"), *members;
	const struct mntent *mount;
	char file[2 * PATH_MAX];

	while (mounts && (mount = getmntent(mounts))) {
		if (strcmp(mount->mnt_type, "cgroup") != 0 || !hasmntopt(mount, controller))
			continue;
		snprintf(file, sizeof(file), "%s%s/cgroup.procs", mount->mnt_dir, path);
		members = fopen(file, "r+e");
		if (members) {
			fputs("0", members);
			fclose(members);
		}
	}
	if (mounts)
		endmntent(mounts);
}

static bool controller_join(pid_t pid, const char *controller)
{
	char ours[PATH_MAX], theirs[PATH_MAX];

	cgroup_of(pid, controller, theirs);
	if (!*theirs)
		return true;
	cgroup_of(getpid(), controller, ours);
	if (strcmp(ours, theirs) != 0 && !strstr(theirs, "/..")) {
		cgroup_enter(controller, theirs);
		cgroup_of(getpid(), controller, ours);
	}
	return !strcmp(ours, theirs);
}

bool net_cgroup_join(pid_t pid)
{
	return controller_join(pid, "net_cls") && controller_join(pid, "net_prio");
}
