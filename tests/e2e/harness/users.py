"""Running programs as another user, and with fewer capabilities."""
import shutil

NOBODY = 65534


def as_nobody(*capabilities):
    """What to put before a command. It gets these capabilities, such as "bpf", and no other."""
    listed = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
            f"--inh-caps={listed}", f"--ambient-caps={listed}", f"--bounding-set={listed}"]


def public_copy(machine):
    """nagleprobe where any user can run it: the tree may be in a private home directory."""
    folder = machine.path("public")
    folder.mkdir(mode=0o755)
    return shutil.copy(machine.nagleprobe, folder)
