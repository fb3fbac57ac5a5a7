#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "live/correlate/verdict.h"

#define MSEC 1000000ULL
#define BEGAN (1000 * MSEC)

static const struct kernel_traits kernel = { .tick_us = 4000, .function_probes = true };

static struct sequels after;

/* Nagle held bytes from just after the blocking segment left, until an ACK came. */
static struct np_hold_event hold_for(uint64_t held_ms, uint32_t min_rtt_us)
{
	return (struct np_hold_event){
		.head.time_ns = BEGAN + held_ms * MSEC,
		.hold = { .start_ns = BEGAN,
			  .blocker_sent_ns = BEGAN - 1000,
			  .held_by = NP_HELD_NAGLE },
		.min_rtt_us = min_rtt_us,
		.released_by = NP_RELEASED_ACK,
	};
}

static struct np_resume_event timer_at(uint64_t ms)
{
	return (struct np_resume_event){ .timer_ns = BEGAN + ms * MSEC, .ack_delay_us = ms * 1000 };
}

#define assert_verdict(hold, peer, wanted_cause, wanted_evidence)                                  \
	do {                                                                                       \
		struct verdict verdict = verdict_of_hold(&(hold), peer, &after, kernel);           \
		assert_int_equal(verdict.cause, wanted_cause);                                     \
		assert_int_equal(verdict.evidence, wanted_evidence);                               \
	} while (0)

static void remote_peer_is_judged_against_the_minimum_rtt(void **state)
{
	static const struct {
		uint64_t held_ms;
		uint32_t min_rtt_us;
		enum cause cause;
	} cases[] = {
		{ 44, 10, CAUSE_DELAYED_ACK },
		{ 64, 20000, CAUSE_DELAYED_ACK },
		{ 344, 300000, CAUSE_DELAYED_ACK },
		{ 210, 500, CAUSE_DELAYED_ACK },
		{ 44, 43000, CAUSE_ROUND_TRIP },
		{ 104, 100000, CAUSE_ROUND_TRIP },
		{ 25, 10, CAUSE_OTHER },
		{ 400, 10, CAUSE_OTHER },
		{ 44, 0, CAUSE_OTHER },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct np_hold_event hold = hold_for(cases[i].held_ms, cases[i].min_rtt_us);

		assert_verdict(hold, NULL, cases[i].cause, EVIDENCE_INFERRED);
	}
}

static void wait_runs_from_the_blocking_segment(void **state)
{
	struct np_hold_event hold = hold_for(24, 10);

	(void)state;
	hold.hold.blocker_sent_ns = BEGAN - 20 * MSEC;
	assert_verdict(hold, NULL, CAUSE_DELAYED_ACK, EVIDENCE_INFERRED);
	hold = hold_for(60, 10);
	hold.hold.blocker_sent_ns = BEGAN + 59 * MSEC; /* fq kept it that long */
	assert_verdict(hold, NULL, CAUSE_OTHER, EVIDENCE_INFERRED);
}

static void draining_queue_is_no_timer(void **state)
{
	struct np_hold_event hold = hold_for(60, 1000);

	(void)state;
	hold.hold.progress_ns = BEGAN + 59 * MSEC;
	assert_verdict(hold, NULL, CAUSE_ROUND_TRIP, EVIDENCE_INFERRED);
}

static void local_timer_is_observed(void **state)
{
	struct np_hold_event hold = hold_for(44, 10);
	struct np_resume_event peer = timer_at(43);

	(void)state;
	assert_verdict(hold, &peer, CAUSE_DELAYED_ACK, EVIDENCE_OBSERVED);
	assert_int_equal(verdict_of_hold(&hold, &peer, &after, kernel).ack_delay_us, 42996);
}

static void local_timer_that_did_not_fire_is_never_blamed(void **state)
{
	struct np_resume_event peer = { .ack_delay_us = 44000 };
	struct np_hold_event hold = hold_for(44, 10);

	(void)state;
	assert_verdict(hold, &peer, CAUSE_OTHER, EVIDENCE_INFERRED);
	hold = hold_for(20, 10);
	assert_verdict(hold, &peer, CAUSE_LATE_REPLY, EVIDENCE_INFERRED);
	peer.ack_delay_us = 100; /* the data spent that time on its way */
	assert_verdict(hold, &peer, CAUSE_OTHER, EVIDENCE_INFERRED);
	hold.hold.flags = NP_HOLD_ACK_HAD_DATA;
	assert_verdict(hold, &peer, CAUSE_OTHER, EVIDENCE_INFERRED);
	peer.reply_delay_us = 20000;
	assert_verdict(hold, &peer, CAUSE_LATE_REPLY, EVIDENCE_OBSERVED);
}

static void timer_whose_ack_was_lost_is_not_the_cause(void **state)
{
	struct np_hold_event hold = hold_for(250, 10);
	struct np_resume_event peer = timer_at(43);

	(void)state;
	hold.hold.flags = NP_HOLD_LOSS;
	assert_verdict(hold, &peer, CAUSE_LOSS, EVIDENCE_INFERRED);
	hold.hold.flags = NP_HOLD_ACK_HAD_DATA;
	assert_verdict(hold, &peer, CAUSE_OTHER, EVIDENCE_INFERRED);
}

static void loss_probe_is_a_loss_only_if_its_ack_shows_one(void **state)
{
	struct np_hold_event early = hold_for(12, 10), late = hold_for(208, 10);

	(void)state;
	early.released_by = late.released_by = NP_RELEASED_TIMER;
	assert_verdict(late, NULL, CAUSE_OTHER, EVIDENCE_INFERRED);
	after = (struct sequels){ .ack_ns = BEGAN + 209 * MSEC };
	assert_verdict(early, NULL, CAUSE_OTHER, EVIDENCE_INFERRED);
	assert_verdict(late, NULL, CAUSE_OTHER, EVIDENCE_INFERRED);
	after.loss = true;
	assert_verdict(late, NULL, CAUSE_LOSS, EVIDENCE_INFERRED);
	after = (struct sequels){};
}

static void short_timer_is_blamed_only_on_a_clear_path(void **state)
{
	struct np_hold_event hold = hold_for(10, 10);

	(void)state;
	after = (struct sequels){ .data_ns = BEGAN + 20 * MSEC };
	assert_verdict(hold, NULL, CAUSE_OTHER, EVIDENCE_INFERRED);
	after.data_ns = BEGAN + 11 * MSEC;
	assert_verdict(hold, NULL, CAUSE_DELAYED_ACK, EVIDENCE_INFERRED);
	after = (struct sequels){};
}

static void short_timer_is_not_blamed_on_a_path_that_jitters(void **state)
{
	struct np_hold_event hold = hold_for(10, 10);
	const struct sequels soon = { .data_ns = BEGAN + 11 * MSEC };
	const struct sequels late = { .data_ns = BEGAN + 20 * MSEC };
	struct habits steady = {}, jittery = {};

	(void)state;
	for (int i = 0; i < 3; i++) {
		assert_int_equal(verdict_by_habits(&hold, &soon, CAUSE_DELAYED_ACK, &steady),
				 CAUSE_DELAYED_ACK);
		assert_int_equal(verdict_by_habits(&hold, &late, CAUSE_OTHER, &jittery),
				 CAUSE_OTHER);
	}
	assert_int_equal(verdict_by_habits(&hold, &soon, CAUSE_DELAYED_ACK, &jittery), CAUSE_OTHER);
}

static void lone_timeout_is_never_put_down_to_a_timer(void **state)
{
	struct np_hold_event hold = hold_for(205, 10);
	struct habits habits = { .withholds = true, .has_timer = true };
	const struct sequels reply = { .data_ns = BEGAN + 206 * MSEC };

	(void)state;
	hold.hold.flags = NP_HOLD_LOSS;
	assert_int_equal(verdict_by_habits(&hold, &reply, CAUSE_LOSS, &habits), CAUSE_LOSS);
	hold.hold.flags |= NP_HOLD_NO_SACK;
	assert_int_equal(verdict_by_habits(&hold, &reply, CAUSE_LOSS, &habits), CAUSE_OTHER);
	assert_int_equal(verdict_by_habits(&hold, &reply, CAUSE_LOSS, &habits), CAUSE_DELAYED_ACK);
}

static void lone_loss_probe_may_be_a_lost_ack(void **state)
{
	struct np_hold_event hold = hold_for(208, 10);
	struct habits slow = { .withholds = true, .has_timer = true }, prompt = {};
	const struct sequels ack = { .ack_ns = BEGAN + 209 * MSEC };

	(void)state;
	hold.released_by = NP_RELEASED_TIMER;
	assert_int_equal(verdict_by_habits(&hold, &ack, CAUSE_OTHER, &slow), CAUSE_OTHER);
	assert_int_equal(verdict_by_habits(&hold, &ack, CAUSE_OTHER, &slow), CAUSE_DELAYED_ACK);
	assert_int_equal(verdict_by_habits(&hold, &ack, CAUSE_OTHER, &prompt), CAUSE_OTHER);
	assert_int_equal(verdict_by_habits(&hold, &ack, CAUSE_OTHER, &prompt), CAUSE_OTHER);
}

static void lost_acks_of_a_quicker_timer_are_not_a_slow_one(void **state)
{
	struct np_hold_event usual = hold_for(44, 10), probed = hold_for(208, 10);
	const struct sequels reply = { .data_ns = BEGAN + 45 * MSEC };
	const struct sequels ack = { .ack_ns = BEGAN + 209 * MSEC };
	struct habits habits = {};

	(void)state;
	probed.released_by = NP_RELEASED_TIMER;
	for (int i = 0; i < 3; i++)
		verdict_by_habits(&usual, &reply, CAUSE_DELAYED_ACK, &habits);
	for (int i = 0; i < 2; i++)
		assert_int_equal(verdict_by_habits(&probed, &ack, CAUSE_OTHER, &habits),
				 CAUSE_OTHER);
}

static void tracepoints_only_infer_msg_more(void **state)
{
	struct np_hold_event hold = hold_for(44, 10);

	(void)state;
	hold.hold.held_by = NP_HELD_MSG_MORE;
	assert_verdict(hold, NULL, CAUSE_MSG_MORE, EVIDENCE_OBSERVED);
	assert_int_equal(verdict_of_hold(&hold, NULL, &after, (struct kernel_traits){ 4000, false })
				 .evidence,
			 EVIDENCE_INFERRED);
}

static void sender_waited_only_if_data_came_one_round_trip_later(void **state)
{
	static const struct {
		uint64_t gap_ms;
		bool waited;
	} cases[] = { { 2, false }, { 20, true }, { 25, true }, { 40, false } };
	struct np_resume_event event = timer_at(43);

	(void)state;
	event.min_rtt_us = 20000;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		event.head.time_ns = event.timer_ns + cases[i].gap_ms * MSEC;
		assert_int_equal(verdict_sender_waited(&event), cases[i].waited);
	}
}

static void reason_comes_from_the_receivers_state(void **state)
{
	static const struct {
		struct np_resume_event event;
		enum reason reason;
	} cases[] = {
		{ { .ack.flags = NP_ACK_PINGPONG | NP_ACK_REPLIED }, REASON_PROMPT_REPLY },
		{ { .ack.flags = NP_ACK_PINGPONG }, REASON_QUICKACK_OPTION },
		{ { .ack.flags = NP_ACK_PINGPONG | NP_ACK_REPLIED,
		    .flags = NP_RESUME_QUICKACK_OFF },
		  REASON_QUICKACK_OPTION },
		{ { .ack.flags = NP_ACK_REPLIED }, REASON_CREDITS_SPENT },
		{ { .ack.flags = NP_ACK_CROWDED }, REASON_WINDOW },
		{ { .ack.quick = 3 }, REASON_UNKNOWN },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_int_equal(verdict_delay_reason(&cases[i].event), cases[i].reason);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(remote_peer_is_judged_against_the_minimum_rtt),
		cmocka_unit_test(wait_runs_from_the_blocking_segment),
		cmocka_unit_test(draining_queue_is_no_timer),
		cmocka_unit_test(local_timer_is_observed),
		cmocka_unit_test(local_timer_that_did_not_fire_is_never_blamed),
		cmocka_unit_test(timer_whose_ack_was_lost_is_not_the_cause),
		cmocka_unit_test(loss_probe_is_a_loss_only_if_its_ack_shows_one),
		cmocka_unit_test(short_timer_is_blamed_only_on_a_clear_path),
		cmocka_unit_test(short_timer_is_not_blamed_on_a_path_that_jitters),
		cmocka_unit_test(lone_timeout_is_never_put_down_to_a_timer),
		cmocka_unit_test(lone_loss_probe_may_be_a_lost_ack),
		cmocka_unit_test(lost_acks_of_a_quicker_timer_are_not_a_slow_one),
		cmocka_unit_test(tracepoints_only_infer_msg_more),
		cmocka_unit_test(sender_waited_only_if_data_came_one_round_trip_later),
		cmocka_unit_test(reason_comes_from_the_receivers_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
