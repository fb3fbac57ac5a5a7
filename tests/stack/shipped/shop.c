/* Each way that a C library has to write to a socket. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static __attribute__((noinline)) long save(int link, FILE *stream, int way)
{
	long done = write(link, "head", 4);
	char reply[8];

	if (way == 0)
		done += write(link, "body", 4); // the held write
	else if (way == 1)
		done += send(link, "body", 4, 0); // the held write
	else if (way == 2)
		done += writev(link, &(struct iovec){ "body", 4 }, 1); // the held write
	else
		done += fprintf(stream, "bod%c", 'v' + way); // the held write
	return done + recv(link, reply, sizeof(reply), MSG_WAITALL);
}

int main(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(7000) };
	int link = socket(AF_INET, SOCK_STREAM, 0);
	FILE *stream = fdopen(link, "w");

	setbuf(stream, NULL);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	if (connect(link, (void *)&address, sizeof(address)))
		return 1;
	for (int i = 0; i < 12; i++)
		save(link, stream, i % 4);
	return usleep(300000);
}
