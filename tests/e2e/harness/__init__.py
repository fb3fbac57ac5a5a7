"""What the end-to-end tests share; docs/testing.md describes it."""
from .machine import Machine
from .process import Process, wait_until
from .system import BUILD, TREE
from .trace import Trace, port_of, read_records, time_ns
from .workload import Conversation, Log, rounds, two_writes

__all__ = ["BUILD", "TREE", "Conversation", "Log", "Machine", "Process", "Trace", "port_of",
           "read_records", "rounds", "time_ns", "two_writes", "wait_until"]
