"""librdkafka, under Python, sends three messages at once to a broker that takes 20 ms to answer.

The broker is librdkafka's mock, which goes on reading while it owes an answer.
bad:   the second and third wait for the answer to the first, which doubles the time.
fixed: socket.nagle.disable=true.
"""
import multiprocessing
import os
import socket
import time

import confluent_kafka

from stage import HOST, tcp_option, timed

PORT = 0  # the mock chooses its own


def broker(pipe):
    mock = confluent_kafka.Producer({"test.mock.num.brokers": 1, "test.mock.broker.rtt": 20,
                                     "log_level": 0})
    [node] = mock.list_topics("readings", timeout=9).brokers.values()
    # A real broker has Nagle off. Connections inherit that from the mock's listener.
    for number in range(3, 64):
        if os.path.realpath(f"/proc/self/fd/{number}").count("socket:"):
            with socket.socket(fileno=os.dup(number)) as each:
                if each.family == socket.AF_INET:
                    tcp_option(each, socket.TCP_NODELAY)
    pipe.send(node.port)
    time.sleep(60)


def play(stage, bad):
    def send_three():
        for partition in range(3):
            producer.produce("readings", b"1", partition=partition)
        while len(producer):
            producer.poll(1)

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=broker, args=[theirs], daemon=True)
    child.start()
    stage.callback(child.kill)
    producer = confluent_kafka.Producer({"bootstrap.servers": f"{HOST}:{ours.recv()}",
                                         "linger.ms": 0, "socket.nagle.disable": not bad,
                                         "log_level": 0})
    send_three()
    return timed(15, send_three)
