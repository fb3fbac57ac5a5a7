/* Writes twice from code that it has made itself, and names that code in a perf map, as a JIT does.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define ROUNDS 6

/* For x86-64: makes a frame, and calls its fourth argument with the first three. */
static const unsigned char stub[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd1, 0x5d, 0xc3 };

int main(void)
{
	void *code = mmap(NULL, sizeof(stub), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*send_part)(int, const void *, size_t, void *) = memcpy(code, stub, sizeof(stub));
	struct sockaddr_in address = { AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) }, {} };
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	char bytes[64];
	int server;
	FILE *map;

	snprintf(bytes, sizeof(bytes), "/tmp/perf-%d.map", getpid());
	map = fopen(bytes, "w");
	if (!map || fprintf(map, "%p %zx Shop.send_part\n", code, sizeof(stub)) < 0 ||
	    fclose(map) || bind(listener, (void *)&address, sizeof(address)) ||
	    listen(listener, 1) || connect(client, (void *)&address, sizeof(address)))
		return 1;
	server = accept(listener, NULL, NULL);
	for (int i = 0; i < ROUNDS; i++) {
		send_part(client, bytes, 4, write);
		send_part(client, bytes, 8, write);
		if (recv(server, bytes, 12, MSG_WAITALL) < 0 || write(server, bytes, 2) < 0 ||
		    read(client, bytes, 2) < 0)
			return 1;
	}
	/* The map goes with the container, and a busy tracer may not have read it yet. */
	return (int)sleep(2);
}
