#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "findings/findings.h"
#include "findings/stage.h"
#include "output/text/text.h"
#include "util/spread.h"
#include "util/text.h"

static struct record stall_of(const char *comm, uint32_t pid, uint16_t port, uint64_t held_us)
{
	struct record record = { .type = RECORD_STALL };

	record.stall = (struct stall){
		.writer.pid = pid,
		.connection = { .local.port = 40000 + pid % 1000, .remote.port = port },
		.bytes = 8,
		.held_us = held_us,
		.held_by = NP_HELD_NAGLE,
		.released_by = NP_RELEASED_ACK,
		.cause = CAUSE_DELAYED_ACK,
		.ahead_bytes = 4,
		.writes = 1,
		.write_bytes = { 8 },
		.reply_us = 30,
	};
	snprintf(record.stall.writer.comm, NAME_SIZE, "%s", comm);
	return record;
}

static void add_stall(struct findings *findings, const char *comm, uint32_t pid, uint16_t port,
		      uint64_t held_us)
{
	struct record record = stall_of(comm, pid, port, held_us);

	findings_add(findings, &record);
}

static struct finding finding_of(const struct record *record)
{
	struct findings *findings = findings_new();
	struct finding finding;

	findings_add(findings, record);
	assert_int_equal(findings_rank(findings, 0), 1);
	findings_get(findings, 0, &finding);
	findings_free(findings);
	return finding;
}

static void percentiles_are_within_one_percent(void **state)
{
	struct spread spread = {};

	(void)state;
	for (uint64_t us = 1; us <= 100000; us++)
		spread_add(&spread, us, 1);
	assert_in_range(spread_percentile(&spread, 50), 49500, 50500);
	assert_in_range(spread_percentile(&spread, 99), 98010, 99990);
	spread_add(&spread, UINT64_MAX, 1);
	assert_true(spread_percentile(&spread, 100) == UINT64_MAX && spread.total == UINT64_MAX);
	spread_clear(&spread);
}

static void workers_of_a_program_make_one_finding(void **state)
{
	struct findings *findings = findings_new();
	struct finding finding;

	(void)state;
	add_stall(findings, "app", 1, 80, 40000);
	add_stall(findings, "app", 2, 80, 50000);
	for (uint32_t pid = 100; pid < 1100; pid++)
		add_stall(findings, "curl", pid, 80, 44000);
	assert_int_equal(findings_rank(findings, 88000000), 2);
	findings_get(findings, 0, &finding);
	assert_string_equal(finding.process.comm, "curl");
	assert_int_equal(finding.process.pid, 0);
	assert_int_equal(finding.stalls, 1000);
	assert_int_equal(finding.rounds[0].repeats, 1000);
	assert_true(finding.share == 0.5 && finding.more_pids);
	findings_get(findings, 1, &finding);
	assert_true(finding.pids[0] == 1 && finding.pids[1] == 2 && !finding.more_pids);
	/* Baselines are kept for years: this value must never change. */
	assert_string_equal(finding.id, "8a6c2236f5a7600f");
	findings_free(findings);
}

static void full_table_keeps_the_total(void **state)
{
	struct findings *findings = findings_new();
	struct finding finding;
	uint64_t stalls = 0;
	size_t count;

	(void)state;
	for (uint16_t port = 1; port <= 5000; port++)
		add_stall(findings, "scan", 1, port, 44000);
	count = findings_rank(findings, 0);
	assert_in_range(count, 1000, 2100);
	for (size_t rank = 0; rank < count; rank++) {
		findings_get(findings, rank, &finding);
		stalls += finding.stalls;
	}
	assert_int_equal(stalls, 5000);
	findings_free(findings);
}

static void runtime_is_told_by_its_executable(void **state)
{
	static const char *const cases[][2] = {
		{ "python3.11", "socket.TCP_NODELAY" },
		{ "node", "setNoDelay" },
		{ "java", "setTcpNoDelay" },
		{ "php-fpm8.2", "tcp_nodelay" },
		{ "nginx", "proxy_request_buffering off" },
		{ "ruby3.1", "Socket::TCP_NODELAY" },
		{ "stunnel4", "r:TCP_NODELAY=1" },
		{ "node_exporter", NULL },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct record record = stall_of("script", 1, 80, 44000);
		struct finding finding;

		snprintf(record.stall.writer.exe, NAME_SIZE, "%s", cases[i][0]);
		finding = finding_of(&record);
		if (cases[i][1])
			assert_non_null(strstr(finding.setting, cases[i][1]));
		else
			assert_null(finding.setting);
	}
}

static void cork_is_never_told_to_set_nodelay(void **state)
{
	struct record record = stall_of("python3", 1, 80, 208000);
	struct finding finding;

	(void)state;
	record.stall.cause = CAUSE_CORK;
	finding = finding_of(&record);
	assert_int_equal(finding.advice, ADVICE_UNCORK);
	assert_null(finding.setting);
}

static void names_stay_text_in_a_terminal(void **state)
{
	struct record record = stall_of("\033[2J\n\xe2\x80\xae\xc3\xa9", 1, 80, 44000);
	size_t size;
	char *text;
	FILE *stream = open_memstream(&text, &size);
	struct sink *sink = findings_stage_new(
		text_sink_new(stream, (struct text_style){ .lines = true, .explain = true }), NULL,
		NULL);

	(void)state;
	sink->put(sink, &record);
	sink->put(sink, &(struct record){ .type = RECORD_SUMMARY });
	sink->free(sink);
	fclose(stream);
	assert_null(strchr(text, '\033'));
	assert_null(strstr(text, "\xe2\x80"));
	assert_non_null(strstr(text, "In \\x1b[2J\\x0a\\xe2\\x80\\xae\xc3\xa9 (1):"));
	free(text);
}

static void text_is_cut_between_characters(void **state)
{
	char text[6] = "ab";

	(void)state;
	text_append(text, sizeof(text), "c%s", "\xe2\x82\xac");
	assert_string_equal(text, "abc");
	assert_string_equal(text_from_bytes("\xed\xa0\x80", 3, text, sizeof(text)), "\\xed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_within_one_percent),
		cmocka_unit_test(workers_of_a_program_make_one_finding),
		cmocka_unit_test(full_table_keeps_the_total),
		cmocka_unit_test(runtime_is_told_by_its_executable),
		cmocka_unit_test(cork_is_never_told_to_set_nodelay),
		cmocka_unit_test(names_stay_text_in_a_terminal),
		cmocka_unit_test(text_is_cut_between_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
