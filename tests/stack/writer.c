/* A client that splits its requests, and its server. The --stack tests build it in several ways. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define HEADER 4
#define BODY 8

static void require(int condition)
{
	if (!condition)
		exit(1);
}

static NOINLINE void send_header(int fd, const char *request)
{
	require(write(fd, request, HEADER) == HEADER);
}

static inline __attribute__((always_inline)) void write_body(int fd, const char *body)
{
	require(write(fd, body, BODY) == BODY);
}

static NOINLINE void send_body(int fd, const char *request)
{
	write_body(fd, request + HEADER);
}

/* The request lies on the stack, between the frames that are unwound. */
static NOINLINE void ask(int fd, const char *secret)
{
	char request[512], reply[2];

	snprintf(request, sizeof(request), "%s", secret);
	send_header(fd, request);
	send_body(fd, request);
	require(recv(fd, reply, sizeof(reply), MSG_WAITALL) == sizeof(reply));
}

static void serve(int listener)
{
	int fd = accept(listener, NULL, NULL);
	char request[HEADER + BODY];

	while (recv(fd, request, sizeof(request), MSG_WAITALL) == sizeof(request))
		require(write(fd, "ok", 2) == 2);
	exit(0);
}

/* writer ROUNDS, with the text to send in $SECRET */
int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd;
	const char *secret = getenv("SECRET");

	require(argc == 2 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
		listen(listener, 1) == 0 &&
		getsockname(listener, (struct sockaddr *)&address, &size) == 0);
	if (fork() == 0)
		serve(listener);
	fd = socket(AF_INET, SOCK_STREAM, 0);
	require(connect(fd, (struct sockaddr *)&address, size) == 0);
	puts("connected");
	fflush(stdout);
	for (long round = strtol(argv[1], NULL, 10); round > 0; round--)
		ask(fd, secret ? secret : "hello, server");
	return 0;
}
