#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "live/options.h"

static void stall_at(struct option_watch *watch, uint16_t port, bool quickack, int64_t time_us)
{
	struct record record = { RECORD_STALL, time_us,
				 .stall = { .cause = CAUSE_DELAYED_ACK,
					    .connection.remote.port = port,
					    .peer = &(struct peer){ .quickack = quickack } } };

	option_watch_hear(watch, &record, time_us + 10);
}

static void it_looks_until_three_stalls_of_a_service_show_no_option(void **state)
{
	struct option_watch watch = {};

	(void)state;
	assert_false(option_watch_is_wanted(&watch, 0));
	for (int64_t at = 100; at <= 500; at += 100) {
		stall_at(&watch, 80, false, at);
		assert_int_equal(option_watch_is_wanted(&watch, at + 20), at < 400);
	}
	stall_at(&watch, 81, false, 600);
	assert_true(option_watch_is_wanted(&watch, 620));
}

static void a_rare_stall_gets_another_look_and_the_option_keeps_it(void **state)
{
	struct option_watch watch = {};

	(void)state;
	stall_at(&watch, 80, false, 0);
	assert_false(option_watch_is_wanted(&watch, 2 * OPTION_LOOK_US));
	stall_at(&watch, 80, false, 2 * OPTION_LOOK_US);
	for (int i = 1; i < 9; i++)
		stall_at(&watch, 80, i == 1, 2 * OPTION_LOOK_US + i * 100L);
	assert_true(option_watch_is_wanted(&watch, 100 * OPTION_LOOK_US));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_looks_until_three_stalls_of_a_service_show_no_option),
		cmocka_unit_test(a_rare_stall_gets_another_look_and_the_option_keeps_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
