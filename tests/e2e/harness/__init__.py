"""What the end-to-end tests share; docs/dev/testing.md describes it."""
import pytest

from .capture import Capture
from .machine import Machine
from .process import Process, wait_until
from .system import BUILD, TREE
from .trace import Trace, port_of, read_records, time_ns
from .witness import Witness
from .workload import Conversation, Log, corked, rounds, two_writes

__all__ = ["BUILD", "TREE", "Capture", "Conversation", "Log", "Machine", "Process", "Trace",
           "Witness", "corked", "mostly_slow", "port_of", "read_records", "rounds", "time_ns",
           "two_writes", "wait_until"]


def mostly_slow(values, first):
    """Parameters, of which `make test` takes only the first few."""
    return [*values[:first],
            *(pytest.param(value, marks=pytest.mark.full) for value in values[first:])]
