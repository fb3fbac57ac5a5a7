#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "live/correlate/ackmode.h"
#include "live/correlate/correlate.h"

#define MSEC 1000000ULL
#define SEQ 5000

struct fixture {
	struct sink sink;
	struct correlator *correlator;
	size_t counts[RECORD_COUNT];
	struct stall stall;
	struct peer peer;
	size_t joined; /* which stall last had a peer, from 1 */
};

static void keep(struct sink *sink, const struct record *record)
{
	struct fixture *fixture = (struct fixture *)sink;

	fixture->counts[record->type]++;
	if (record->type != RECORD_STALL)
		return;
	if (record->stall.peer)
		fixture->joined = fixture->counts[RECORD_STALL];
	fixture->stall = record->stall;
	fixture->peer = record->stall.peer ? *record->stall.peer : (struct peer){};
}

static int set_up(void **state)
{
	struct fixture *fixture = calloc(1, sizeof(*fixture));

	fixture->sink.put = keep;
	fixture->correlator = correlator_new(&(struct correlator_config){
		.kernel.tick_us = 4000, .min_us = 5000, .sink = &fixture->sink });
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	correlator_free(((struct fixture *)*state)->correlator);
	free(*state);
	return 0;
}

static void add_hold(struct fixture *fixture, uint32_t send, uint32_t recv)
{
	struct np_hold_event event = {
		.head = { 1044 * MSEC, { send, recv }, NP_EVENT_HOLD, SEQ },
		.hold = { .start_ns = 1000 * MSEC,
			  .writer = { .pid = 7, .comm = "bad\xff" },
			  .seq = SEQ,
			  .end_seq = SEQ + 8,
			  .held_by = NP_HELD_NAGLE },
		.min_rtt_us = 10,
		.released_by = NP_RELEASED_ACK,
	};

	correlator_add(fixture->correlator, &event.head);
}

static void add_timer(struct fixture *fixture, uint32_t send, uint32_t recv, uint32_t flags)
{
	struct np_resume_event event = {
		.head = { 1044 * MSEC, { send, recv }, NP_EVENT_RESUME, SEQ },
		.timer_ns = 1044 * MSEC - 20000,
		.ack_delay_us = 44000,
		.ack.flags = NP_ACK_PINGPONG | NP_ACK_REPLIED | NP_ACK_SHORT,
		.flags = flags,
	};
	struct np_reader_event read = { event.head, { .pid = 9, .comm = "server" } };

	read.head.type = NP_EVENT_READER;
	correlator_add(fixture->correlator, &event.head);
	correlator_add(fixture->correlator, &read.head);
}

static void assert_one_joined_stall(struct fixture *fixture)
{
	assert_false(correlator_advance(fixture->correlator, 2000 * MSEC));
	assert_int_equal(fixture->counts[RECORD_STALL], 1);
	assert_int_equal(fixture->counts[RECORD_SUSPECTED_STALL], 0);
	assert_int_equal(fixture->stall.evidence, EVIDENCE_OBSERVED);
	assert_int_equal(fixture->stall.held_us, 44000);
	assert_int_equal(fixture->stall.bytes, 8);
	assert_string_equal(fixture->stall.writer.comm, "bad\\xff");
	assert_int_equal(fixture->peer.process.pid, 9);
	assert_int_equal(fixture->peer.reason, REASON_PROMPT_REPLY);
}

static void ends_join_when_the_sender_speaks_first(void **state)
{
	add_hold(*state, 100, 200);
	add_timer(*state, 200, 100, NP_RESUME_IN_SCOPE);
	assert_one_joined_stall(*state);
}

static void ends_join_when_the_receiver_speaks_first(void **state)
{
	add_timer(*state, 200, 100, NP_RESUME_IN_SCOPE);
	add_hold(*state, 100, 200);
	assert_one_joined_stall(*state);
}

static void same_addresses_and_position_on_another_connection_do_not_join(void **state)
{
	struct fixture *fixture = *state;

	add_hold(fixture, 100, 200);
	add_timer(fixture, 201, 100, NP_RESUME_IN_SCOPE);
	assert_true(correlator_advance(fixture->correlator, 1100 * MSEC));
	assert_int_equal(fixture->counts[RECORD_STALL], 0);
	correlator_advance(fixture->correlator, 2000 * MSEC);
	assert_int_equal(fixture->stall.evidence, EVIDENCE_INFERRED);
	assert_int_equal(fixture->counts[RECORD_SUSPECTED_STALL], 1);
}

static void sender_in_sight_is_never_suspected(void **state)
{
	struct fixture *fixture = *state;

	add_timer(fixture, 1, 2, NP_RESUME_IN_SCOPE | NP_RESUME_SENDER_TRACED);
	add_timer(fixture, 3, 4, NP_RESUME_IN_SCOPE | NP_RESUME_SENDER_FREE);
	add_timer(fixture, 5, 6, 0);
	correlator_advance(fixture->correlator, UINT64_MAX);
	assert_int_equal(fixture->counts[RECORD_SUSPECTED_STALL], 0);
	assert_int_equal(fixture->counts[RECORD_ACK_WAIT], 1);
}

static void flood_is_sent_on_early_and_none_is_dropped(void **state)
{
	struct fixture *fixture = *state;

	for (uint32_t i = 0; i < 50000; i++)
		add_hold(fixture, i, 1);
	assert_true(fixture->counts[RECORD_STALL] > 40000);
	correlator_advance(fixture->correlator, UINT64_MAX);
	assert_int_equal(fixture->counts[RECORD_STALL], 50000);
}

/* Whatever the size of the table, which grows in between and then reorders equal keys. */
static void bytes_held_twice_join_the_timer_to_their_second_hold(void **state)
{
	struct fixture *fixture = *state;

	for (uint32_t others = 0; others < 4000; others += 250) {
		for (uint32_t i = 0; i < 2 + others; i++)
			add_hold(fixture, i < 2 ? 100 : 1000 + i, 200);
		add_timer(fixture, 200, 100, NP_RESUME_IN_SCOPE);
		fixture->counts[RECORD_STALL] = 0;
		correlator_advance(fixture->correlator, UINT64_MAX);
		assert_int_equal(fixture->joined, 2);
	}
}

static void changes_that_cancel_between_two_looks_are_both_found(void **state)
{
	struct np_step_event last_credit = {
		.before = { .quick = 1,
			    .pingpong = 1,
			    .flags = NP_ACK_PINGPONG | NP_ACK_SCHEDULED },
		.before_kind = NP_STEP_TIMER,
		.kind = NP_STEP_SEND,
	};
	struct ack_change changes[MAX_CHANGES];

	(void)state;
	assert_int_equal(ackmode_changes(&last_credit, changes), 2);
	assert_int_equal(changes[0].reason, REASON_TIMER_EXPIRED);
	assert_int_equal(changes[0].to, MODE_QUICK);
	assert_int_equal(changes[1].reason, REASON_CREDITS_SPENT);
	assert_int_equal(changes[1].evidence, EVIDENCE_INFERRED);
}

static void unexplained_change_is_unknown(void **state)
{
	struct np_step_event step = {
		.before = { .quick = 9, .pingpong = 1, .flags = NP_ACK_PINGPONG },
		.after = { .quick = 9 },
		.before_kind = NP_STEP_READ,
		.kind = NP_STEP_ARRIVE,
	};
	struct ack_change changes[MAX_CHANGES];

	(void)state;
	assert_int_equal(ackmode_changes(&step, changes), 1);
	assert_int_equal(changes[0].reason, REASON_UNKNOWN);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(ends_join_when_the_sender_speaks_first),
		WITH_FIXTURE(ends_join_when_the_receiver_speaks_first),
		WITH_FIXTURE(same_addresses_and_position_on_another_connection_do_not_join),
		WITH_FIXTURE(sender_in_sight_is_never_suspected),
		WITH_FIXTURE(flood_is_sent_on_early_and_none_is_dropped),
		WITH_FIXTURE(bytes_held_twice_join_the_timer_to_their_second_hold),
		cmocka_unit_test(changes_that_cancel_between_two_looks_are_both_found),
		cmocka_unit_test(unexplained_change_is_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
