#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "trial/plan.h"

#define CHANGE_US (10 * SECOND)
#define STALL_US (40 * MS)

static const struct process shop = { .pid = 7, .comm = "shop" };

static struct {
	struct plan plan;
	struct findings *named, *unnamed;
	char *said;
	size_t said_size;
	uint64_t again_us; /* of an exchange once the option is put back */
} run;

static int run_begin(void **state)
{
	(void)state;
	run.plan = (struct plan){ .options.said = open_memstream(&run.said, &run.said_size) };
	run.again_us = STALL_US + MS;
	run.named = findings_new();
	run.unnamed = findings_new();
	return 0;
}

static int run_end(void **state)
{
	(void)state;
	fclose(run.plan.options.said);
	free(run.said);
	findings_free(run.named);
	findings_free(run.unnamed);
	subjects_clear(&run.plan.subjects);
	return 0;
}

static struct connection link_of(uint32_t number)
{
	return (struct connection){ .local.port = 40000 + number,
				    .remote.port = 7000,
				    .id = { number, 1 } };
}

static void stall_add(struct findings *findings, uint32_t link, enum cause cause,
		      enum impact impact)
{
	struct record record = { .type = RECORD_STALL,
				 .time_us = run.plan.subjects.changed_us + 1,
				 .stall = { shop, link_of(link), .held_us = STALL_US,
					    .cause = cause, .impact = impact } };

	findings_add(findings, &record);
	if (findings == run.named)
		subjects_add_stall(&run.plan.subjects, record.time_us, &record.stall);
}

static void exchanges_add(uint32_t link, int count, uint64_t took_us, uint32_t flags)
{
	while (count--)
		subjects_add_exchange(
			&run.plan.subjects, run.plan.subjects.changed_us + 1,
			&(struct exchange){ shop, link_of(link), took_us, 2, 12, .flags = flags });
}

static void stalling_add(uint32_t link, int count)
{
	exchanges_add(link, count, STALL_US + MS, 0);
	while (count--)
		stall_add(run.named, link, CAUSE_DELAYED_ACK, IMPACT_BLOCKING);
}

static void change(void)
{
	plan_make(&run.plan, run.named, run.unnamed, CHANGE_US);
	run.plan.subjects.changed_us = CHANGE_US;
}

static int choice_for(uint32_t link)
{
	struct connection connection = link_of(link);

	return subjects_choose(&run.plan.subjects, &shop, &connection);
}

static const struct trial *judged(void)
{
	run.plan.subjects.ended_us = run.plan.subjects.again_us = 2 * CHANGE_US;
	for (int i = 0; i < 10; i++)
		subjects_add_exchange(
			&run.plan.subjects, 2 * CHANGE_US + 1,
			&(struct exchange){ shop, link_of(1), run.again_us, 2, 12, .flags = 0 });
	run.plan.subjects.tried[0]->trial.sockets = 1;
	subjects_judge(&run.plan.subjects, 0, 5 * CHANGE_US / 2);
	return &run.plan.subjects.tried[0]->trial;
}

static void a_connection_is_curable_if_more_of_its_time_may_cost_than_does_not(void **state)
{
	static const struct {
		struct conduct conduct;
		enum standing standing;
	} cases[] = {
		{ { .streams = false }, STANDING_HEALTHY },
		{ { .streams = true }, STANDING_SPARED },
		{ { .stalled_us[IMPACT_UNKNOWN] = 1 }, STANDING_CURABLE },
		{ { .stalled_us[IMPACT_UNKNOWN] = 1, .streams = true }, STANDING_SPARED },
		{ { .stalled_us[IMPACT_BLOCKING] = 1, .streams = true }, STANDING_CURABLE },
		{ { .stalled_us = { [IMPACT_BLOCKING] = 1, [IMPACT_HARMLESS] = 2 } },
		  STANDING_SPARED },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_int_equal(standing_of(&cases[i].conduct), cases[i].standing);
}

static void a_cure_covers_new_connections_and_ignores_a_healthy_ones_times(void **state)
{
	(void)state;
	stalling_add(1, 20);
	exchanges_add(2, 1000, 50, 0);
	change();
	assert_non_null(strstr(run.said, "Will set TCP_NODELAY for shop"));
	assert_int_equal(run.plan.pids[0], shop.pid);
	assert_int_equal(choice_for(3), 0);
	exchanges_add(1, 200, MS, NP_EXCHANGE_CHANGED);
	assert_int_equal(judged()->verdict, TRIAL_CURED);
	assert_int_equal(run.plan.subjects.tried[0]->trial.before.exchanges, 20);
	assert_null(plan_rule_objection(run.plan.subjects.tried[0]));
}

/* The helper chooses by what was known at its fork, and the tracer must agree at the end. */
static void beside_a_stream_the_choice_is_narrow_and_never_changes(void **state)
{
	(void)state;
	stalling_add(1, 20);
	exchanges_add(2, 1, 0, NP_EXCHANGE_STREAM);
	change();
	for (int pass = 0; pass < 2; pass++) {
		assert_int_equal(choice_for(1), 0);
		assert_int_equal(choice_for(2), -1);
		assert_int_equal(choice_for(3), -1);
		exchanges_add(1, 1, 0, NP_EXCHANGE_STREAM);
		stalling_add(2, 50);
		stalling_add(3, 50);
	}
	assert_non_null(strstr(plan_rule_objection(run.plan.subjects.tried[0]), "streams"));
}

static void a_stream_that_began_meanwhile_leaves_the_cure_open(void **state)
{
	(void)state;
	stalling_add(1, 20);
	change();
	exchanges_add(1, 200, MS, NP_EXCHANGE_CHANGED);
	exchanges_add(2, 1, 0, NP_EXCHANGE_STREAM | NP_EXCHANGE_CHANGED);
	assert_int_equal(judged()->verdict, TRIAL_INCONCLUSIVE);
	assert_non_null(strstr(run.plan.subjects.tried[0]->trial.because, "a stream"));
}

static void stalls_that_go_on_are_no_gain(void **state)
{
	(void)state;
	stalling_add(1, 20);
	change();
	stalling_add(1, 20);
	assert_int_equal(judged()->verdict, TRIAL_NO_GAIN);
}

static void stalls_that_end_with_no_time_won_are_no_gain(void **state)
{
	(void)state;
	stalling_add(1, 20);
	change();
	exchanges_add(1, 20, STALL_US, NP_EXCHANGE_CHANGED);
	assert_int_equal(judged()->verdict, TRIAL_NO_GAIN);
}

static void a_program_that_sped_up_by_itself_is_not_cured(void **state)
{
	(void)state;
	stalling_add(1, 20);
	change();
	exchanges_add(1, 200, run.again_us = MS, NP_EXCHANGE_CHANGED);
	assert_int_equal(judged()->verdict, TRIAL_NO_GAIN);
	assert_true(run.plan.subjects.tried[0]->trial.withdraws);
}

static void slower_exchanges_are_worse_unless_they_stay_so(void **state)
{
	run.again_us = *state ? 3 * STALL_US : STALL_US;
	stalling_add(1, 20);
	change();
	exchanges_add(1, 7, 3 * STALL_US, NP_EXCHANGE_CHANGED);
	assert_int_equal(judged()->verdict, *state ? TRIAL_INCONCLUSIVE : TRIAL_WORSE);
}

static void traffic_that_stops_shows_nothing(void **state)
{
	(void)state;
	stalling_add(1, 20);
	change();
	exchanges_add(1, 6, MS, NP_EXCHANGE_CHANGED);
	assert_int_equal(judged()->verdict, TRIAL_INCONCLUSIVE);
}

static void a_cork_and_a_peer_are_not_touched(void **state)
{
	(void)state;
	stall_add(run.named, 1, CAUSE_CORK, IMPACT_BLOCKING);
	stall_add(run.unnamed, 2, CAUSE_DELAYED_ACK, IMPACT_BLOCKING);
	change();
	assert_int_equal(run.plan.subjects.tried_count, 0);
	assert_int_equal(choice_for(1), -1);
	assert_non_null(strstr(run.said, "TCP_CORK"));
	assert_non_null(strstr(run.said, "nagleprobe try -p 7"));
}

static void only_what_is_known_to_block_is_kept(void **state)
{
	(void)state;
	run.plan.options.keep = true;
	stall_add(run.named, 1, CAUSE_DELAYED_ACK, IMPACT_UNKNOWN);
	change();
	assert_int_equal(choice_for(1), -1);
	assert_non_null(strstr(run.said, "without --keep"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, run_begin, run_end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_connection_is_curable_if_more_of_its_time_may_cost_than_does_not),
		TEST(a_cure_covers_new_connections_and_ignores_a_healthy_ones_times),
		TEST(beside_a_stream_the_choice_is_narrow_and_never_changes),
		TEST(a_stream_that_began_meanwhile_leaves_the_cure_open),
		TEST(stalls_that_go_on_are_no_gain),
		TEST(stalls_that_end_with_no_time_won_are_no_gain),
		TEST(a_program_that_sped_up_by_itself_is_not_cured),
		TEST(slower_exchanges_are_worse_unless_they_stay_so),
		cmocka_unit_test_prestate_setup_teardown(
			slower_exchanges_are_worse_unless_they_stay_so, run_begin, run_end, &run),
		TEST(traffic_that_stops_shows_nothing),
		TEST(a_cork_and_a_peer_are_not_touched),
		TEST(only_what_is_known_to_block_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
