#include "serve/listener.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "record/names.h"

#define BACKLOG 128
#define SEND_BUFFER_BYTES 131072 /* bounds what a client that never reads pins in the kernel */
#define IPV4_OFFSET 12

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static const uint8_t ipv4_prefix[IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

bool address_parse(const char *text, struct endpoint *endpoint)
{
	if (text_starts(text, "localhost:"))
		return endpoint_parse(FORMAT("127.0.0.1%s", strchr(text, ':')), endpoint);
	return endpoint_parse(FORMAT("%s%s", *text == ':' ? "[::]" : "", text), endpoint);
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* Returns a socket or a negative errno. Accepted sockets inherit its options. */
static int open_socket(struct endpoint *endpoint)
{
	union socket_address address = { .v6.sin6_family = AF_INET6 };
	socklen_t size = sizeof(address);
	int fd;

	if (!memcmp(endpoint->address, ipv4_prefix, IPV4_OFFSET)) {
		address.v4.sin_family = AF_INET;
		memcpy(&address.v4.sin_addr, endpoint->address + IPV4_OFFSET, 4);
	} else {
		memcpy(&address.v6.sin6_addr, endpoint->address, 16);
	}
	address.v6.sin6_port = htons(endpoint->port); /* in the same place for both families */
	fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	set_option(fd, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* or the agent would report itself */
	if (address.any.sa_family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	if (bind(fd, &address.any, size) || listen(fd, BACKLOG) ||
	    getsockname(fd, &address.any, &size)) {
		close_fd(&fd);
		return -errno;
	}
	endpoint->port = ntohs(address.v6.sin6_port);
	return fd;
}

int address_listen(struct endpoint *endpoint)
{
	int fd = open_socket(endpoint);

	/* Every address, on a kernel without IPv6. */
	if (fd == -EAFNOSUPPORT && !memcmp(endpoint->address, &in6addr_any, 16)) {
		memcpy(endpoint->address, ipv4_prefix, IPV4_OFFSET);
		fd = open_socket(endpoint);
	}
	if (fd >= 0)
		return fd;
	log_error("cannot listen on %s: %s; choose another address with --listen",
		  ENDPOINT(endpoint), strerror(-fd));
	return -1;
}
