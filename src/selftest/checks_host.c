
#include <linux/capability.h>
#include <sys/utsname.h>

#include "os/privilege.h"
#include "os/procfs.h"
#include "selftest/checklist.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* Vendors backport what tracing needs, so an old version number is no verdict. */
static void check_kernel(void)
{
	struct utsname system;

	uname(&system);
	if (strverscmp(system.release, "5.10") < 0)
		checklist_print(GRADE_NOTE, "Kernel",
				"Linux %s on %s. nagleprobe is written for 5.10 and later; if no "
				"back end attaches, upgrade.",
				system.release, system.machine);
	else
		checklist_print(GRADE_OK, "Kernel", "Linux %s on %s", system.release,
				system.machine);
}

/* libbpf also looks for a vmlinux file, so a kernel without BTF may still work. */
static bool check_btf(const char *path)
{
	if (access(path ?: KERNEL_BTF, R_OK) == 0) {
		checklist_print(GRADE_OK, "BTF", "%s", path ?: KERNEL_BTF);
		return true;
	}
	if (path)
		checklist_print(GRADE_FAIL, "BTF", "Can't read %s: %s. Check the path after --btf.",
				path, strerror(errno));
	else
		checklist_print(GRADE_NOTE, "BTF",
				"Can't read " KERNEL_BTF
				". In a container, mount /sys. If the kernel lacks "
				"CONFIG_DEBUG_INFO_BTF, pass its types with --btf FILE.");
	return !path;
}

static bool check_lockdown(void)
{
	const char *modes = SETTING("/sys/kernel/security/lockdown");

	if (!*modes) {
		checklist_print(GRADE_OK, "Lockdown", "none reported");
	} else if (strstr(modes, "[confidentiality]")) {
		checklist_print(GRADE_FAIL, "Lockdown",
				"Confidentiality mode forbids BPF to read kernel memory. Boot with "
				"lockdown=integrity.");
		return false;
	} else {
		checklist_print(GRADE_OK, "Lockdown", "%s",
				strstr(modes, "[integrity]") ? "integrity, which allows tracing"
							     : "off");
	}
	return true;
}

static bool check_capabilities(void)
{
	const char *name = "Capabilities";
	bool bpf = privilege_has(CAP_BPF), perfmon = privilege_has(CAP_PERFMON);

	if (procfs_in_user_namespace()) {
		checklist_print(
			GRADE_FAIL, name,
			"This is a user namespace, as in a rootless container, and BPF ignores its "
			"capabilities. Run on the host or in a container that root started.");
		return false;
	}
	if (!privilege_can_trace()) {
		checklist_print(
			GRADE_FAIL, name,
			"Missing %s%s%s. Run with sudo, or add %s to the container or unit.",
			bpf ? "" : "CAP_BPF", bpf || perfmon ? "" : " and ",
			perfmon ? "" : "CAP_PERFMON", bpf || perfmon ? "it" : "them");
		return false;
	}
	if (privilege_has(CAP_SYS_PTRACE) && privilege_has(CAP_DAC_READ_SEARCH))
		checklist_print(GRADE_OK, name, "enough for tracing and for lines of code");
	else
		checklist_print(GRADE_NOTE, name,
				"Enough for tracing. For lines of code in other users' processes, "
				"add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.");
	return true;
}

/* Levels above 2 are Debian's and Ubuntu's. A kprobe is attached through a perf event. */
static void check_perf_events(void)
{
	long level = strtol(SETTING("/proc/sys/kernel/perf_event_paranoid"), NULL, 10);

	if (privilege_can_trace() && !privilege_has(CAP_SYS_ADMIN) && level > 2)
		checklist_print(GRADE_NOTE, "Perf events",
				"kernel.perf_event_paranoid is %ld. If kprobe is refused and you "
				"need it, add CAP_SYS_ADMIN or set that to 2.",
				level);
}

static void check_pid_namespace(void)
{
	if (procfs_in_pid_namespace())
		checklist_print(GRADE_NOTE, "Container",
				"Processes outside this PID namespace are shown without a PID or a "
				"stack. Share the host's (--pid=host, hostPID) to see them.");
}

bool checks_host(const char *btf_path)
{
	bool can_trace;

	check_kernel();
	can_trace = check_btf(btf_path);
	can_trace &= check_lockdown();
	can_trace &= check_capabilities();
	check_perf_events();
	check_pid_namespace();
	return can_trace;
}
