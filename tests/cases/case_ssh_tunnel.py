"""A reply in two pieces comes back through ssh -L.

bad:   ssh -N starts no session, so sshd leaves Nagle on and holds the second piece.
fixed: a command in place of -N.
"""
import getpass
import os
import subprocess
import time

from stage import HOST, take, timed

PORT = 7033
SSH = 7133
BACKEND = 7233


def play(stage, bad):
    def answer(peer):
        take(peer, 1)
        peer.sendall(b"head")
        time.sleep(0.002)
        peer.sendall(b"body")

    key, settings = stage.folder / "key", stage.folder / "sshd_config"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    os.makedirs("/run/sshd", exist_ok=True)
    settings.write_text(f"ListenAddress {HOST}:{SSH}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
                        "StrictModes no\nPidFile none\nPasswordAuthentication no\n")
    stage.fork_server(BACKEND, answer, nodelay=True)
    stage.launch(SSH, "/usr/sbin/sshd", "-D", "-f", settings, role="relay")
    stage.launch(PORT, "ssh", "-qn", "-Fnone", "-i", key, "-p", SSH, "-oStrictHostKeyChecking=no",
                 "-oUserKnownHostsFile=/dev/null", f"-L{HOST}:{PORT}:{HOST}:{BACKEND}",
                 f"{getpass.getuser()}@{HOST}", *["-N"] * bad, *["sleep", 3] * (not bad),
                 role="tunnel")
    link = stage.connect(PORT, nodelay=True)
    return timed(15, lambda: (link.send(b"?"), take(link, 8)))
