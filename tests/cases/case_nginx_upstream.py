"""nginx passes requests of 20 kB to an upstream over a connection that it keeps.

bad:   it buffers each body in a file, and the body's tail waits for the upstream's ACK.
fixed: proxy_request_buffering off.
"""
import http.client

from stage import HOST, answer_http, timed

PORT = 7032
UPSTREAM = 7132


def play(stage, bad):
    folder = stage.folder
    temporary = "".join(f"{kind}_temp_path {folder}/{kind}; "
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; error_log stderr;
        events {{}}
        http {{
            access_log off; {temporary}
            upstream back {{ server {HOST}:{UPSTREAM}; keepalive 1; }}
            server {{
                listen {HOST}:{PORT}; sendfile on; tcp_nodelay on;
                proxy_http_version 1.1; proxy_set_header Connection "";
                proxy_request_buffering {"on" if bad else "off"};
                location / {{ proxy_pass http://back; }}
            }}
        }}""")
    stage.fork_server(UPSTREAM, answer_http)
    stage.launch(PORT, "nginx", "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf")
    web = http.client.HTTPConnection(HOST, PORT)
    return timed(12, lambda: (web.request("POST", "/", bytes(20000)), web.getresponse().read()))
