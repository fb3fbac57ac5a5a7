/*
 * A vendor's program, with a new connection for each job of three requests.
 *
 *   jobs serve PORT HOW [NAME]       NAME: a child that takes this name does the accepting
 *   jobs ADDRESS PORT HOW [COUNT]    prints how many milliseconds each job took
 *
 * HOW is `whole`, `split` for two writes, `kept` for that on one connection, or `clears` for that
 * with TCP_NODELAY turned off.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define PAUSE_US 20000

static const char *how;

static bool message_send(int link)
{
	if (!strcmp(how, "whole"))
		return write(link, "headbody", 8) == 8;
	return write(link, "head", 4) == 4 && write(link, "body", 4) == 4;
}

static bool message_read(int link)
{
	char message[8];

	return recv(link, message, sizeof(message), MSG_WAITALL) == sizeof(message);
}

static void serve(struct sockaddr_in6 *address, const char *name)
{
	int listener = socket(AF_INET6, SOCK_STREAM, 0);

	signal(SIGCHLD, SIG_IGN);
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, (void *)address, sizeof(*address)) || listen(listener, 64))
		err(1, "listen");
	if (name && fork())
		pause();
	if (name)
		prctl(PR_SET_NAME, name);
	puts("ready");
	for (int link; (link = accept(listener, NULL, NULL)) >= 0; close(link)) {
		if (fork())
			continue;
		while (message_read(link) && message_send(link))
			;
		_exit(0);
	}
}

static int link_open(const char *host, struct sockaddr_in6 *address)
{
	struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = address->sin6_port };
	bool is_ipv6 = inet_pton(AF_INET6, host, &address->sin6_addr);
	int link = socket(is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM, 0);

	inet_pton(AF_INET, host, &ipv4.sin_addr);
	if (connect(link, is_ipv6 ? (void *)address : (void *)&ipv4,
		    is_ipv6 ? sizeof(*address) : sizeof(ipv4)))
		err(1, "connect");
	if (!strcmp(how, "clears"))
		setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &(int){ 0 }, sizeof(int));
	return link;
}

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6 };
	int link = -1;

	if (argc < 4)
		errx(2, "see the top of jobs.c");
	address.sin6_port = htons(strtoul(argv[2], NULL, 10));
	how = argv[3];
	setlinebuf(stdout);
	if (!strcmp(argv[1], "serve"))
		serve(&address, argv[4]);
	for (long left = argc > 4 ? strtol(argv[4], NULL, 10) : 5000; left--; usleep(PAUSE_US)) {
		double began = 0;

		if (link < 0)
			link = link_open(argv[1], &address);
		/* The first request never stalls, and waits for the server's fork. */
		for (int i = 0; i < 3; i++) {
			began = i == 1 ? now_ms() : began;
			if (!message_send(link) || !message_read(link))
				errx(1, "no reply");
		}
		printf("%.2f\n", now_ms() - began);
		if (strcmp(how, "kept") != 0) {
			close(link);
			link = -1;
		}
	}
	return 0;
}
