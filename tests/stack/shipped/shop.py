"""An application to install. `reuse` runs code that is freed at once, as a template's is."""
import socket
import time


def save(link):
    link.send(b"head")
    link.send(b"body")  # the held write
    link.recv(8, socket.MSG_WAITALL)


def refund(link):
    link.send(b"hea")
    link.send(b"dbody")
    link.recv(8, socket.MSG_WAITALL)


def reuse(link):
    for name, text in ("head", "link.send(b'head')"), ("body", "link.send(b'body')"), (
            "other", "link.recv(8, 256)"):
        exec(compile(text, f"/rules/{name}.py", "exec"), {"link": link})


def main(steps=(save, save, refund)):
    link = socket.create_connection(("127.0.0.1", 7000))
    for step in steps * 4:
        step(link)
    time.sleep(0.3)
