#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "output/metrics/labels.h"
#include "output/metrics/page.h"
#include "util/util.h"
#include "workload/workload.h"

#define EXPIRE_US 1000
#define PHP "cause=\"delayed_ack\",comm=\"php\",workload=\"php\",role=\"client\",port=\"11211\""

struct fixture {
	struct metrics *metrics;
	struct evbuffer *out;
};

static uint64_t now;

static uint64_t read_now(void)
{
	return now;
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = xalloc(sizeof(*fixture));

	fixture->metrics =
		metrics_new(&(struct metrics_config){ .max_series = 4, .expire_us = EXPIRE_US });
	fixture->metrics->now_us = read_now;
	fixture->out = evbuffer_new();
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	fixture->metrics->sink.free(&fixture->metrics->sink);
	evbuffer_free(fixture->out);
	free(fixture);
	return 0;
}

static void stall(struct fixture *fixture, const char *comm, uint64_t held_us)
{
	static uint16_t ephemeral = 40000;
	struct record record = {
		.type = RECORD_STALL,
		.time_us = 1700000000000000,
		.stall = { .writer.pid = ephemeral,
			   .connection = { .local.port = ephemeral, .remote.port = 11211 },
			   .held_us = held_us,
			   .cause = CAUSE_DELAYED_ACK },
	};

	ephemeral++;
	snprintf(record.stall.writer.comm, NAME_SIZE, "%s", comm);
	fixture->metrics->sink.put(&fixture->metrics->sink, &record);
}

static const char *finish_page(struct fixture *fixture, struct metrics_page *page)
{
	assert_false(metrics_page_continue(page, fixture->out, SIZE_MAX));
	evbuffer_add(fixture->out, "", 1);
	return (const char *)evbuffer_pullup(fixture->out, -1);
}

static const char *scrape(struct fixture *fixture)
{
	struct metrics_page page;

	evbuffer_drain(fixture->out, SIZE_MAX);
	metrics_page_begin(&page, fixture->metrics, fixture->out);
	return finish_page(fixture, &page);
}

static size_t occurrences(const char *page, const char *text)
{
	size_t count = 0;

	for (; (page = strstr(page, text)); page++)
		count++;
	return count;
}

#define assert_once(page, text) assert_int_equal(occurrences(page, text), 1)

static void test_histogram_tells_the_timers_apart(void **state)
{
	static const uint64_t held_us[] = { 40000, 40001, 44000, 208000, 3000000 };
	const char *page;

	for (size_t i = 0; i < ARRAY_SIZE(held_us); i++)
		stall(*state, "php", held_us[i]);
	page = scrape(*state);
	assert_once(page, "\nnagleprobe_stalls_total{" PHP "} 5\n");
	assert_once(page, "_bucket{" PHP ",le=\"0.025\"} 0\n");
	assert_once(page, "_bucket{" PHP ",le=\"0.04\"} 1\n");
	assert_once(page, "_bucket{" PHP ",le=\"0.05\"} 3\n");
	assert_once(page, "_bucket{" PHP ",le=\"0.2\"} 3\n");
	assert_once(page, "_bucket{" PHP ",le=\"0.25\"} 4\n");
	assert_once(page, "_bucket{" PHP ",le=\"+Inf\"} 5\n");
	assert_once(page, "_sum{" PHP "} 3.332001\n");
	assert_once(page, "_first_stall_timestamp_seconds{" PHP "} 1700000000.040\n");
}

static void test_suspected_stall_is_no_stall(void **state)
{
	struct metrics *metrics = ((struct fixture *)*state)->metrics;
	struct record record = {
		.type = RECORD_SUSPECTED_STALL,
		.suspect = { .receiver.process.comm = "db",
			     .connection = { .role = ROLE_SERVER, .local.port = 5432 } },
	};
	const char *page;

	metrics->sink.put(&metrics->sink, &record);
	record.type = RECORD_ACK_WAIT;
	metrics->sink.put(&metrics->sink, &record);
	page = scrape(*state);
	assert_once(page, "\nnagleprobe_suspected_stalls_total{comm=\"db\",workload=\"db\","
			  "role=\"server\",port=\"5432\"} 1\n");
	assert_once(page, "\nnagleprobe_host_stalls_total 0\n");
	assert_null(strstr(page, "nagleprobe_stalls_total{"));
}

static void test_overflow_keeps_the_total_and_known_series_go_on(void **state)
{
	static const char *const names[] = { "php", "b", "c", "d", "e", "php" };
	const char *page;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		stall(*state, names[i], 40000);
	page = scrape(*state);
	assert_int_equal(occurrences(page, "nagleprobe_stalls_total{"), 3);
	assert_once(page, "nagleprobe_stalls_total{" PHP "} 2\n");
	assert_once(page, "nagleprobe_stalls_total{cause=\"(overflow)\",comm=\"(overflow)\","
			  "workload=\"(overflow)\",overflow=\"true\"} 3\n");
}

static void test_expiry_makes_room_and_keeps_the_host_total(void **state)
{
	const char *page;

	stall(*state, "php", 40000);
	stall(*state, "idle", 40000);
	now += EXPIRE_US - 1;
	stall(*state, "php", 40000);
	now++;
	stall(*state, "new", 40000);
	page = scrape(*state);
	assert_null(strstr(page, "idle"));
	assert_null(strstr(page, "overflow"));
	assert_once(page, "nagleprobe_stalls_total{" PHP "} 2\n");
	now += EXPIRE_US;
	page = scrape(*state);
	assert_once(page, "\nnagleprobe_series 0\n");
	assert_once(page, "\nnagleprobe_host_stalls_total 4\n");
}

static void test_series_that_moves_during_a_scrape_is_written_once(void **state)
{
	struct fixture *fixture = *state;
	struct metrics_page page;

	stall(fixture, "php", 40000);
	metrics_page_begin(&page, fixture->metrics, fixture->out);
	while (evbuffer_search(fixture->out, PHP, strlen(PHP), NULL).pos < 0)
		metrics_page_continue(&page, fixture->out, evbuffer_get_length(fixture->out) + 1);
	now += EXPIRE_US;
	stall(fixture, "other", 40000);
	stall(fixture, "php", 40000);
	assert_once(finish_page(fixture, &page), "nagleprobe_stalls_total{" PHP);
}

static void test_label_values_stay_text(void **state)
{
	struct labels labels = { 0 };

	(void)state;
	labels_add(&labels, "a", "\"} 1\n\\\x1b\xff\xc3\xa9");
	labels_add(&labels, "b", "");
	assert_string_equal(labels.text, "a=\"\\\"} 1\\n\\\\\\\\x1b\\\\xff\xc3\xa9\"");
}

#define FILL(field) memset(field, '\x01', sizeof(field) - 1)

static void test_longest_labels_fit(void **state)
{
	struct connection connection = { .remote.address = { [15] = 1 } };
	struct workload workload = { 0 };
	struct process process = { .workload = &workload };
	struct labels labels = { 0 };

	(void)state;
	FILL(process.comm);
	FILL(workload.pod);
	FILL(workload.namespace);
	FILL(workload.container);
	FILL(workload.container_id);
	FILL(workload.unit);
	workload.unit[100] = '.';
	labels_add_source(&labels, &process, &connection, true);
	assert_string_equal(strrchr(labels.text, ','), ",peer=\"::1\"");
	assert_in_range(labels.length, 1, LABELS_SIZE / 2);
}

#define LONG_NAME "a-service-with-a-name-that-fills-most-of-the-limit"

static void test_names_that_churn_are_made_stable(void **state)
{
	static const struct {
		struct workload workload;
		struct workload_name name;
	} cases[] = {
		{ { .unit = "nginx.service" }, { "nginx.service", "nginx", "" } },
		{ { .unit = "redis-6379.service" }, { "redis-6379.service", "redis-6379", "" } },
		{ { .unit = "pg@14-main.service" }, { "pg@14-main.service", "pg@14-main", "" } },
		{ { .unit = "a@7-10.0.0.1:22-10.0.0.2:5555.service" }, { "a@.service", "a@", "" } },
		{ { .unit = "a@7-4121-1000.service" }, { "a@.service", "a@", "" } },
		{ { .unit = "session-c41.scope" }, { "session.scope", "", "" } },
		{ { .unit = "run-r3fa9c0de.service" }, { "run.service", "", "" } },
		{ { .unit = "run-p4121-i4421.scope" }, { "run.scope", "", "" } },
		{ { .pod = "web-api-5d8f7c9b6d-x2x7q" }, { "", "web-api", "5d8f7c9b6d" } },
		{ { .pod = LONG_NAME "-5d8f7c9x2x7q" }, { "", LONG_NAME, "5d8f7c9" } },
		{ { .pod = "backup-29391040-x2x7q" }, { "", "backup", "" } },
		{ { .pod = "train-17-x2x7q" }, { "", "train", "" } },
		{ { .pod = "backup-29391040-0-x2x7q" }, { "", "backup", "" } },
		{ { .pod = "log-agent-x2x7q" }, { "", "log-agent", "" } },
		{ { .pod = "db-12" }, { "", "db", "" } },
		{ { .pod = "my-redis" }, { "", "my-redis", "" } },
	};
	struct workload_name name;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		workload_name(&cases[i].workload, &name);
		assert_string_equal(name.unit, cases[i].name.unit);
		assert_string_equal(name.owner, cases[i].name.owner);
		assert_string_equal(name.revision, cases[i].name.revision);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_histogram_tells_the_timers_apart),
		TEST(test_suspected_stall_is_no_stall),
		TEST(test_overflow_keeps_the_total_and_known_series_go_on),
		TEST(test_expiry_makes_room_and_keeps_the_host_total),
		TEST(test_series_that_moves_during_a_scrape_is_written_once),
		cmocka_unit_test(test_label_values_stay_text),
		cmocka_unit_test(test_longest_labels_fit),
		cmocka_unit_test(test_names_that_churn_are_made_stable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
