"""nginx writes the headers with writev() and the file with sendfile().

bad:   tcp_nodelay off; the file waits for the client's ACK.
fixed: tcp_nodelay on.
"""
from stage import HOST, fetch_timed

PORT = 7006


def play(stage, bad):
    folder = stage.folder
    temporary = "".join(f"{kind}_temp_path {folder}/{kind}; "
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "icon.bin").write_bytes(bytes(900))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; error_log stderr;
        events {{}}
        http {{
            access_log off; {temporary}
            server {{
                listen {HOST}:{PORT}; root {folder};
                sendfile on; tcp_nodelay {"off" if bad else "on"};
            }}
        }}""")
    stage.launch(PORT, "nginx", "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf")
    return fetch_timed(30, PORT, "/icon.bin", 900)
