"""Prints TCP_NODELAY of a process's descriptor, read from outside: option.py PID DESCRIPTOR"""
import ctypes
import os
import socket
import sys

PIDFD_GETFD = 438

copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(int(sys.argv[1])), int(sys.argv[2]), 0)
print(socket.socket(fileno=copy).getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
