"""chat.py server KEY | client SECONDS: eight TLS connections, on which each end sends two small
records with a pause between them, and has TCP_NODELAY."""
import socket
import ssl
import sys
import threading
import time

ADDRESS = "127.0.0.1", 8443


def speak(link):
    link.sendall(b"first")
    time.sleep(0.012)
    link.sendall(b"later")


def serve(link):
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with context.wrap_socket(link, server_side=True) as link:
        while link.recv(5) and link.recv(5):
            speak(link)


def call():
    link = socket.create_connection(ADDRESS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with context.wrap_socket(link) as link:
        while time.monotonic() < end:
            speak(link)
            assert link.recv(5) + link.recv(5) == b"firstlater"


if sys.argv[1] == "server":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    listener = socket.create_server(ADDRESS)
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]]).start()
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
end = time.monotonic() + int(sys.argv[2])
for _ in range(8):
    threading.Thread(target=call).start()
