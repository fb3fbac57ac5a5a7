#include "os/privilege.h"

#include <grp.h>
#include <linux/bpf.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define CAP_BIT(capability) (UINT64_C(1) << (capability))

static bool id_from_environment(const char *name, unsigned int *id)
{
	const char *text = getenv(name);
	unsigned long value;
	char *end;

	if (!text || *text < '0' || *text > '9')
		return false;
	value = strtoul(text, &end, 10);
	*id = value;
	return !*end && value < UINT_MAX;
}

bool privilege_invoker(uid_t *uid, gid_t *gid)
{
	return getuid() == 0 && id_from_environment("SUDO_UID", uid) &&
	       id_from_environment("SUDO_GID", gid) && *uid != 0;
}

static uint64_t capabilities_get(cap_flag_t set)
{
	cap_t state = cap_get_proc();
	cap_flag_value_t value;
	uint64_t mask = 0;

	for (cap_value_t i = 0; state && i < cap_max_bits(); i++)
		if (cap_get_flag(state, i, set, &value) == 0 && value == CAP_SET)
			mask |= CAP_BIT(i);
	cap_free(state);
	return mask;
}

/* Empties the inheritable set, and with it the ambient one. */
static int capabilities_set(uint64_t permitted, uint64_t effective)
{
	cap_t state = cap_init();
	int error;

	if (!state)
		return -ENOMEM;
	for (cap_value_t i = 0; i < cap_max_bits(); i++) {
		if (permitted & CAP_BIT(i))
			cap_set_flag(state, CAP_PERMITTED, 1, &i, CAP_SET);
		if (effective & CAP_BIT(i))
			cap_set_flag(state, CAP_EFFECTIVE, 1, &i, CAP_SET);
	}
	error = cap_set_proc(state) ? -errno : 0;
	cap_free(state);
	return error;
}

bool privilege_has(int capability)
{
	return capabilities_get(CAP_EFFECTIVE) & CAP_BIT(capability);
}

bool privilege_can_trace(void)
{
	return privilege_has(CAP_SYS_ADMIN) ||
	       (privilege_has(CAP_BPF) && privilege_has(CAP_PERFMON));
}

/*
 * The first line that a program prints, for free(), or NULL. Accounts are looked up this way
 * because they may live in LDAP or SSSD, whose NSS modules a static binary can't load.
 */
static char *program_first_line(char *const argv[])
{
	posix_spawn_file_actions_t actions;
	char *no_environment[] = { NULL };
	char *line = NULL;
	size_t size = 0;
	int ends[2], error;
	AUTO_FILE *output = NULL;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	error = posix_spawn(&pid, argv[0], &actions, NULL, argv, no_environment);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);

	output = must(fdopen(ends[0], "r"));
	if (getline(&line, &size, output) <= 0) {
		free(line);
		line = NULL;
	}
	if (!error)
		waitpid(pid, NULL, 0);
	return line;
}

static void environment_set(const char *name, const char *value)
{
	if (value)
		setenv(name, value, 1);
	else
		unsetenv(name);
}

/* Root's HOME would be unwritable for COMMAND, so an unknown one is left unset. */
static void environment_adopt(uid_t uid)
{
	enum { NAME, HOME = 5, FIELDS };
	char *fields[FIELDS];
	char *argv[] = { "/usr/bin/getent", "passwd", FORMAT("%u", uid), NULL };
	char *line, *rest;

	rest = line = program_first_line(argv);
	for (int i = 0; i < FIELDS; i++)
		fields[i] = strsep(&rest, ":");
	environment_set("USER", fields[NAME] ?: getenv("SUDO_USER"));
	environment_set("LOGNAME", getenv("USER"));
	environment_set("HOME", fields[HOME] ?: getenv("SUDO_HOME"));
	free(line);
}

static int groups_adopt(char *user, gid_t primary)
{
	char *argv[] = { "/usr/bin/id", "-G", "--", user, NULL };
	char *line = user ? program_first_line(argv) : NULL;
	gid_t *groups = xalloc(NGROUPS_MAX * sizeof(*groups));
	size_t count = 0;
	int error;

	groups[count++] = primary;
	for (char *next = line, *end; next && count < NGROUPS_MAX; next = end) {
		gid_t group = strtoul(next, &end, 10);

		if (end == next)
			break;
		if (group != primary)
			groups[count++] = group;
	}
	error = setgroups(count, groups) ? -errno : 0;
	free(groups);
	free(line);
	return error;
}

int privilege_become_invoker(void)
{
	uid_t uid;
	gid_t gid;

	if (privilege_invoker(&uid, &gid)) {
		int error;

		environment_adopt(uid);
		error = groups_adopt(getenv("USER"), gid);
		if (error)
			return error;
		if (setresgid(gid, gid, gid) || setresuid(uid, uid, uid))
			return -errno;
	}
	/* Root's own COMMAND runs as it would have from root's shell. */
	return getuid() == 0 ? 0 : capabilities_set(0, 0);
}

/*
 * With kernel.unprivileged_bpf_disabled set, older kernels refuse every bpf() command to a process
 * without CAP_BPF. Newer ones refuse only those that make or find an object, and so get as far as
 * the bad descriptor.
 */
static bool bpf_refuses_descriptors(void)
{
	static union bpf_attr attr;

	attr.map_fd = -1;
	return syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &attr, sizeof(attr)) < 0 && errno == EPERM;
}

/* Debian's kernels have a level above upstream's highest, which CAP_PERFMON does not pass. */
static bool perf_is_reserved(void)
{
	return (*SETTING("/proc/sys/kernel/perf_event_paranoid") ?: '3') > '2';
}

static uint64_t capabilities_needed(struct privilege_needs needs)
{
	uint64_t mask = 0;

	/* The last opens /proc/PID/map_files, the only way to a library that was since replaced. */
	if (needs.read_processes)
		mask |= CAP_BIT(CAP_SYS_PTRACE) | CAP_BIT(CAP_DAC_READ_SEARCH) |
			CAP_BIT(CAP_CHECKPOINT_RESTORE);
	/* Either of the last two lists /proc/PID/fd, and a container seldom has both. */
	if (needs.change_sockets)
		mask |= CAP_BIT(CAP_SYS_PTRACE) | CAP_BIT(CAP_DAC_READ_SEARCH) |
			CAP_BIT(CAP_DAC_OVERRIDE);
	if (needs.write_files)
		mask |= CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_CHOWN);
	if (needs.open_kprobes)
		mask |= CAP_BIT(CAP_PERFMON) |
			(perf_is_reserved() || !privilege_has(CAP_PERFMON) ? CAP_BIT(CAP_SYS_ADMIN)
									   : 0);
	if (needs.signal_command)
		mask |= CAP_BIT(CAP_KILL);
	return mask;
}

void privilege_drop(struct privilege_needs needs)
{
	uint64_t permitted = capabilities_get(CAP_PERMITTED);
	uint64_t keep = capabilities_needed(needs) & permitted;
	int error;

	/* Otherwise root would get everything back from its next exec. */
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);

	error = capabilities_set(permitted, keep);
	if (!error && bpf_refuses_descriptors())
		keep |= CAP_BIT(permitted & CAP_BIT(CAP_BPF) ? CAP_BPF : CAP_SYS_ADMIN) & permitted;
	if (!error)
		error = capabilities_set(keep, keep);
	if (error)
		log_warning("can't give up capabilities: %s; allow the capset system call",
			    strerror(-error));
}
