#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "fix/maker.h"
#include "fix/saved.h"

static struct rules rules;

static const char *parse(const char *list)
{
	char text[RULE_TEXT_SIZE];

	return saved_parse(text,
			   snprintf(text, sizeof(text), "{\"version\": 1, \"rules\": [%s]}", list),
			   &rules);
}

static struct endpoint ipv4(uint8_t first, uint8_t last)
{
	return (struct endpoint){ { [10] = 0xff, 0xff, first, 0, 0, last }, 7000 };
}

static bool matches(const char *comm, enum role role, struct endpoint remote)
{
	struct process process = {};

	snprintf(process.comm, sizeof(process.comm), "%s", comm);
	return rule_is_for(&rules.each[0], role, remote.port) &&
	       !rule_misses(&rules.each[0], &process, &remote);
}

static void fixture_parse(const char *path)
{
	FILE *file = fopen(path, "re");
	char text[RULE_TEXT_SIZE] = "";

	assert_null(saved_parse(text, fread(text, 1, sizeof(text) - 1, file), &rules));
	fclose(file);
}

static void the_released_file_keeps_its_ids_and_its_reach(void **state)
{
	(void)state;
	fixture_parse("tests/fixtures/rules-1.json");
	assert_int_equal(rules.count, 2);
	assert_int_equal(rules.each[0].id, 0xcac99a01);
	assert_int_equal(rules.each[1].id, 0x88ce380e);
	assert_int_equal(rule_place(&rules.each[0]), NP_ANYWHERE);
}

static void the_second_format_has_places(void **state)
{
	(void)state;
	fixture_parse("tests/fixtures/rules-2.json");
	assert_int_equal(rules.count, 3);
	assert_int_equal(rule_place(&rules.each[0]), NP_IN_UNIT);
	assert_int_equal(rule_place(&rules.each[1]), NP_IN_CONTAINER);
	assert_int_equal(rule_place(&rules.each[2]), NP_IN_HOST);
	assert_int_not_equal(rules.each[2].id, 0xcac99a01);
}

static void a_rule_matches_its_name_role_port_and_peers_alone(void **state)
{
	struct endpoint other_port = ipv4(10, 1);

	(void)state;
	other_port.port++;
	assert_null(parse("{\"port\": 7000, \"comm\": \"job*\", \"role\": \"client\", \"peers\": "
			  "[\"10.0.0.0/30\"]}"));
	assert_true(matches("job-1", ROLE_CLIENT, ipv4(10, 3)));
	assert_false(matches("job-1", ROLE_CLIENT, ipv4(10, 4)));
	assert_false(matches("job-1", ROLE_SERVER, ipv4(10, 3)));
	assert_false(matches("a-job", ROLE_CLIENT, ipv4(10, 3)));
	assert_false(matches("job-1", ROLE_CLIENT, other_port));
}

static void a_port_alone_is_the_servers_side(void **state)
{
	(void)state;
	assert_null(parse("{\"port\": 7000}, {\"port\": 7000, \"role\": \"server\"}"));
	assert_int_equal(rules.count, 1);
	assert_true(matches("any", ROLE_SERVER, ipv4(10, 1)));
	assert_false(matches("any", ROLE_CLIENT, ipv4(10, 1)));
}

static void what_could_widen_a_rule_is_refused(void **state)
{
	static const char *const lists[] = {
		"{}",
		"7",
		"{\"port\": 0}",
		"{\"port\": \"7\"}",
		"{\"port\": 7, \"com\": \"a\"}",
		"{\"port\": 7, \"role\": \"client\"}",
		"{\"port\": 7, \"role\": \"both\"}",
		"{\"port\": 7, \"comm\": \"*\"}",
		"{\"port\": 7, \"comm\": \"a\\u0000b\"}",
		"{\"port\": 7, \"comm\": \"\\u001b[2J\"}",
		"{\"port\": 7, \"in\": \"\"}",
		"{\"port\": 7, \"in\": \"$(id).service\"}",
		"{\"port\": 7, \"in\": \"host\", \"role\": \"client\"}",
		"{\"port\": 7, \"peers\": []}",
		"{\"port\": 7, \"peers\": [\"db\"]}",
	};

	(void)state;
	for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
		assert_non_null(parse(lists[i]));
}

static void a_name_is_one_word_of_the_printed_command(void **state)
{
	char text[RULE_TEXT_SIZE];

	(void)state;
	assert_null(parse("{\"port\": 7, \"comm\": \"a'$(id) b\"}"));
	assert_string_equal(rule_options(&rules.each[0], text), "--port 7 --comm 'a'\\''$(id) b'");
}

static void removing_one_rule_leaves_the_others_and_the_limit_holds(void **state)
{
	(void)state;
	rules.count = 0;
	for (uint32_t id = 1; id <= NP_RULES + 1; id++)
		assert_int_equal(rules_add(&rules, &(struct rule){ .id = id }), id <= NP_RULES);
	rules_remove(&rules, 2);
	assert_int_equal(rules.count, NP_RULES - 1);
	assert_null(rules_find(&rules, 2));
	assert_non_null(rules_find(&rules, NP_RULES));
}

static const char *rule_of_cure(const char *comm, enum role role, struct endpoint service,
				const char *unit, bool is_on_host)
{
	static char text[RULE_TEXT_SIZE];
	struct maker maker = { &(struct np_selection){}, .rules = &rules };
	struct subject subject = { .role = role,
				   .trial.service = service,
				   .is_on_host = is_on_host };

	rules.count = 0;
	snprintf(subject.trial.comm, NAME_SIZE, "%s", comm);
	snprintf(subject.made_in.unit, sizeof(subject.made_in.unit), "%s", unit);
	maker_take(&maker, &subject);
	return rules.count ? rule_options(&rules.each[0], text) : "";
}

static void a_cure_makes_the_rule_of_its_own_side(void **state)
{
	(void)state;
	assert_string_equal(rule_of_cure("job", ROLE_CLIENT, ipv4(10, 7), "", true),
			    "--port 7000 --comm job --peer 10.0.0.7 --role client --in host");
	assert_string_equal(rule_of_cure("job", ROLE_CLIENT, ipv4(127, 1), "session-4.scope", true),
			    "--port 7000 --comm job --peer 127.0.0.1,::1 --role client --in host");
	assert_string_equal(rule_of_cure("job", ROLE_CLIENT, ipv4(10, 7), "job.service", false),
			    "--port 7000 --role client --in job.service");
	assert_string_equal(rule_of_cure("db", ROLE_SERVER, ipv4(10, 7), "", true),
			    "--port 7000 --in host");
	assert_string_equal(rule_of_cure("db", ROLE_SERVER, ipv4(10, 7), "", false), "");
	assert_string_equal(rule_of_cure("j*", ROLE_CLIENT, ipv4(10, 7), "", true), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_released_file_keeps_its_ids_and_its_reach),
		cmocka_unit_test(the_second_format_has_places),
		cmocka_unit_test(a_rule_matches_its_name_role_port_and_peers_alone),
		cmocka_unit_test(a_port_alone_is_the_servers_side),
		cmocka_unit_test(what_could_widen_a_rule_is_refused),
		cmocka_unit_test(a_name_is_one_word_of_the_printed_command),
		cmocka_unit_test(removing_one_rule_leaves_the_others_and_the_limit_holds),
		cmocka_unit_test(a_cure_makes_the_rule_of_its_own_side),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
