"""A server that systemd hands its listener. It answers in two writes, as `jobs` expects."""
import socket

listener = socket.socket(fileno=3)
while True:
    with listener.accept()[0] as link:
        while link.recv(8, socket.MSG_WAITALL):
            link.send(b"head")
            link.send(b"body")
