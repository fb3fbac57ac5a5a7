/* The server and its clients share one thread, so a server that blocked would hang the test. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record/names.h"
#include "serve/listener.h"
#include "util/util.h"

#define CONNECTIONS 4
#define NEVER_MS 600000
#define PATIENCE_NS 20000000000ULL
#define GET(path) "GET " path " HTTP/1.1\r\nHost: a\r\n\r\n"

struct fixture {
	struct event_base *events;
	struct listener *listener;
	struct endpoint address;
	int bodies; /* open now */
	char reply[4096];
};

struct test_body {
	struct body body;
	struct fixture *fixture;
	bool endless;
};

static bool read_body(struct body *body, struct evbuffer *out, size_t size)
{
	bool endless = container_of(body, struct test_body, body)->endless;

	evbuffer_add_printf(out, "%*s", endless ? (int)size : 0, "hello");
	return endless;
}

static void free_body(struct body *body)
{
	container_of(body, struct test_body, body)->fixture->bodies--;
	free(body);
}

static struct body *find_page(void *context, const char *path)
{
	struct test_body body = { { "text/plain", read_body, free_body },
				  context,
				  !strcmp(path, "/endless") };

	if (!body.endless && strcmp(path, "/") != 0)
		return NULL;
	body.fixture->bodies++;
	return xcopy(&body, sizeof(body));
}

static struct fixture *start(void **state, unsigned request_ms, unsigned reply_ms)
{
	struct listener_limits limits = { CONNECTIONS, 4096, request_ms, reply_ms };
	struct fixture *fixture = *state = xalloc(sizeof(*fixture));

	fixture->events = event_base_new();
	assert_true(address_parse("127.0.0.1:0", &fixture->address));
	fixture->listener = listener_new(fixture->events, address_listen(&fixture->address),
					 &limits, find_page, fixture);
	assert_non_null(fixture->listener);
	return fixture;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	listener_free(fixture->listener);
	event_base_free(fixture->events);
	assert_int_equal(fixture->bodies, 0);
	free(fixture);
	return 0;
}

static void turn(struct fixture *fixture, uint64_t since_ns)
{
	assert_true(clock_ns(CLOCK_MONOTONIC) - since_ns < PATIENCE_NS);
	event_base_loop(fixture->events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static void await_bodies(struct fixture *fixture, int count)
{
	for (uint64_t since = clock_ns(CLOCK_MONOTONIC); fixture->bodies != count;)
		turn(fixture, since);
}

static int dial(const struct fixture *fixture, const char *request)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(fixture->address.port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(write(fd, request, strlen(request)), strlen(request));
	return fd;
}

/* Sends `drip` over and over until the server closes, and returns the start of what it sent. */
static const char *await_close(struct fixture *fixture, int fd, const char *drip)
{
	uint64_t since = clock_ns(CLOCK_MONOTONIC);
	size_t used = 0;
	ssize_t got;

	do {
		char bytes[65536];

		send(fd, drip, strlen(drip), MSG_DONTWAIT);
		usleep(drip[0] ? 10000 : 0);
		turn(fixture, since);
		got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
		for (ssize_t i = 0; i < got && used < sizeof(fixture->reply) - 1; i++)
			fixture->reply[used++] = bytes[i];
	} while (got > 0 || (got < 0 && errno == EAGAIN));
	fixture->reply[used] = '\0';
	close(fd);
	return fixture->reply;
}

static const char *fetch(struct fixture *fixture, const char *request)
{
	return await_close(fixture, dial(fixture, request), "");
}

static void test_replies(void **state)
{
	struct fixture *fixture = start(state, NEVER_MS, NEVER_MS);

	assert_non_null(strstr(fetch(fixture, GET("/?a=b")), "\r\nhello\r\n0\r\n\r\n"));
	fetch(fixture, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
	assert_non_null(strstr(fixture->reply, "\r\n\r\nhello"));
	assert_null(strstr(fixture->reply, "Content-Length"));
	assert_non_null(strstr(fetch(fixture, "HEAD /endless HTTP/1.1\r\n\r\n"), " 200 "));
	assert_non_null(strstr(fetch(fixture, GET("/other")), " 404 "));
	assert_non_null(strstr(fetch(fixture, "DELETE / HTTP/1.1\r\n\r\n"), " 501 "));
	assert_non_null(strstr(fetch(fixture, "\x16\x03\x01 nonsense\r\n"), " 400 "));
	assert_null(strstr(fetch(fixture, "GET / HTTP/1.1\r\nContent-Length: 9\r\n\r\n"), " 200 "));
}

static void test_dripping_does_not_put_off_the_deadline(void **state)
{
	struct fixture *fixture = start(state, 100, NEVER_MS);
	int fd = dial(fixture, "GET / HTTP/1.1\r\nA: ");

	/* It would take longer than our patience to drip up to the size limit. */
	assert_string_equal(await_close(fixture, fd, "a"), "");
	assert_string_equal(fetch(fixture, ""), "");
}

static void test_input_is_bounded_wherever_it_comes(void **state)
{
	static const char *const starts[] = {
		"GET /",
		"GET / HTTP/1.1\r\nA: ",
		"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
	};
	struct fixture *fixture = start(state, NEVER_MS, NEVER_MS);
	char filler[300] = "";

	memset(filler, '0', sizeof(filler) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		await_close(fixture, dial(fixture, starts[i]), filler);
	assert_int_equal(fixture->bodies, 0);
}

static void test_half_close_gets_the_whole_reply(void **state)
{
	struct fixture *fixture = start(state, NEVER_MS, NEVER_MS);
	int fd = dial(fixture, GET("/endless"));
	uint64_t since = clock_ns(CLOCK_MONOTONIC);
	char bytes[65536];

	shutdown(fd, SHUT_WR);
	for (ssize_t got, total = 0; total<1 << 20; total += got> 0 ? got : 0) {
		turn(fixture, since);
		got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
		assert_int_not_equal(got, 0);
	}
	close(fd);
	await_bodies(fixture, 0);
}

static void test_reply_that_is_not_read_is_given_up(void **state)
{
	struct fixture *fixture = start(state, NEVER_MS, 100);
	int fd = dial(fixture, GET("/endless"));

	await_bodies(fixture, 1);
	await_bodies(fixture, 0);
	close(fd);
}

static void test_client_that_leaves_in_mid_reply(void **state)
{
	struct fixture *fixture = start(state, NEVER_MS, NEVER_MS);
	int fd = dial(fixture, "GET /endless HTTP/1.1\r\nAccept-Encoding: gzip\r\n\r\n");

	await_bodies(fixture, 1);
	close(fd);
	await_bodies(fixture, 0);
}

static void test_stuck_clients_make_way_for_a_scrape(void **state)
{
	struct fixture *fixture = start(state, NEVER_MS, NEVER_MS);
	int stuck[CONNECTIONS * 5];

	for (size_t i = 0; i < ARRAY_SIZE(stuck); i++)
		stuck[i] = dial(fixture, i % 2 ? GET("/endless") : "");
	assert_non_null(strstr(fetch(fixture, GET("/")), "hello"));
	assert_in_range(fixture->bodies, 1, CONNECTIONS - 1);
	assert_string_equal(await_close(fixture, stuck[0], ""), "");
	for (size_t i = 1; i < ARRAY_SIZE(stuck); i++)
		close(stuck[i]);
}

static void test_addresses(void **state)
{
	static const char *const good[][2] = {
		{ "10.0.0.1:80", "10.0.0.1:80" },
		{ "[::1]:9940", "[::1]:9940" },
		{ "localhost:1", "127.0.0.1:1" },
		{ ":65535", "[::]:65535" },
	};
	static const char *const bad[] = { "",	     "9940",	"a.example:1", ":65536", ":-1",
					   "::1:80", "[::1:80", "1.2.3.4:",    ":80 ",	 "[:1" };
	char text[ENDPOINT_SIZE];
	struct endpoint endpoint;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_true(address_parse(good[i][0], &endpoint));
		assert_string_equal(endpoint_format(&endpoint, text), good[i][1]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(address_parse(bad[i], &endpoint));
}

static void test_accept_encoding(void **state)
{
	(void)state;
	assert_true(gzip_accepted("deflate, GZIP, br;q=0"));
	assert_true(gzip_accepted("gzip;q=0.5"));
	assert_false(gzip_accepted("gzip; q=0"));
	assert_false(gzip_accepted("identity"));
	assert_false(gzip_accepted(NULL));
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_replies),
		TEST(test_dripping_does_not_put_off_the_deadline),
		TEST(test_input_is_bounded_wherever_it_comes),
		TEST(test_half_close_gets_the_whole_reply),
		TEST(test_reply_that_is_not_read_is_given_up),
		TEST(test_client_that_leaves_in_mid_reply),
		TEST(test_stuck_clients_make_way_for_a_scrape),
		cmocka_unit_test(test_addresses),
		cmocka_unit_test(test_accept_encoding),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
