"""A WSGI application that calls memcached in two writes."""
from pymemcache.client.base import Client

cache = Client("127.0.0.1")


def application(_, start_response):
    for _ in range(4):
        cache.set("visit", "1")
        cache.get("visit")  # the held write
    start_response("200 OK", [])
    return [b"!"]
