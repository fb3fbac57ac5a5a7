#include "os/procfs.h"

#include <bpf/btf.h>

/* The kernel gives its first namespaces these fixed inode numbers. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU

static pid_t field_of(const char *text, const char *name)
{
	const char *field = strstr(text, name);

	return field ? (pid_t)strtol(field + strlen(name), NULL, 10) : 0;
}

bool procfs_status(pid_t pid, struct procfs_status *status)
{
	static const char name_field[] = "Name:\t";
	char text[512];
	const char *name = text + strlen(name_field);

	if (strlen(file_start(AT_FDCWD, FORMAT("/proc/%d/status", pid), text, sizeof(text))) <
	    sizeof(name_field))
		return false;
	/* The kernel escapes a newline in the name, so no name can pass for a field. */
	text_from_bytes(name, strcspn(name, "\n"), status->comm, sizeof(status->comm));
	status->process = field_of(text, "\nTgid:");
	status->parent = field_of(text, "\nPPid:");
	return status->process > 0;
}

const char *procfs_exe(pid_t pid, char name[NAME_SIZE])
{
	char path[PATH_MAX] = "";
	const char *file = readlink(FORMAT("/proc/%d/exe", pid), path, sizeof(path) - 1) > 0
				   ? basename(path)
				   : "";

	return text_from_bytes(file, (strstr(file, " (deleted)") ?: strchr(file, '\0')) - file,
			       name, NAME_SIZE);
}

ino_t procfs_netns(pid_t pid)
{
	struct stat status;

	return stat(FORMAT("/proc/%d/ns/net", pid), &status) ? 0 : status.st_ino;
}

static void each_number(const char *folder, void (*visit)(pid_t, void *), void *context)
{
	AUTO_DIR *entries = opendir(folder);

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (entry->d_name[0] > '0' && entry->d_name[0] <= '9')
			visit((pid_t)strtol(entry->d_name, NULL, 10), context);
}

void procfs_each_process(void (*visit)(pid_t pid, void *context), void *context)
{
	each_number("/proc", visit, context);
}

struct comm_visitor {
	void (*visit)(const char *comm, void *context);
	void *context;
};

static void visit_thread(pid_t tid, void *context)
{
	const struct comm_visitor *visitor = context;
	struct procfs_status status;

	if (procfs_status(tid, &status))
		visitor->visit(status.comm, visitor->context);
}

static void visit_process(pid_t pid, void *context)
{
	each_number(FORMAT("/proc/%d/task", pid), visit_thread, context);
}

void procfs_each_comm(void (*visit)(const char *comm, void *context), void *context)
{
	each_number("/proc", visit_process, &(struct comm_visitor){ visit, context });
}

static bool namespace_is_nested(const char *path, ino_t initial)
{
	struct stat status;

	return stat(path, &status) == 0 && status.st_ino != initial;
}

bool procfs_in_user_namespace(void)
{
	return namespace_is_nested("/proc/self/ns/user", INITIAL_USER_NAMESPACE);
}

bool procfs_in_pid_namespace(void)
{
	return namespace_is_nested("/proc/self/ns/pid", INITIAL_PID_NAMESPACE);
}

bool kernel_has_name(const char *name)
{
	struct btf *btf = btf__load_vmlinux_btf();
	bool found = btf && btf__find_by_name(btf, name) > 0;

	btf__free(btf);
	return found;
}
