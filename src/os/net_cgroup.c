#include "os/foreign.h"

#include <mntent.h>

/* Leaves `path` empty if no v1 hierarchy has the controller. The lines are "ID:NAMES:PATH". */
static void cgroup_of(pid_t pid, const char *controller, char path[PATH_MAX])
{
	AUTO_FILE *lines = fopen(FORMAT("/proc/%d/cgroup", pid), "re");
	char line[PATH_MAX];

	*path = '\0';
	while (lines && fgets(line, sizeof(line), lines)) {
		char *rest = line;
		const char *names = strsep(&rest, ":") ? strsep(&rest, ":") : NULL;

		if (rest && strstr(names, controller))
			snprintf(path, PATH_MAX, "%.*s", (int)strcspn(rest, "\n"), rest);
	}
}

static void cgroup_enter(const char *controller, const char *path)
{
	AUTO_FILE *mounts = fopen("/proc/self/mounts", "re");

	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		bool has_it = !strcmp(mount->mnt_type, "cgroup") && hasmntopt(mount, controller);
		AUTO_FILE *members =
			has_it ? fopen(FORMAT("%s%s/cgroup.procs", mount->mnt_dir, path), "r+e")
			       : NULL;

		if (members)
			fputs("0", members);
	}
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
