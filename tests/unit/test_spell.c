#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "live/spell.h"

#define LINGER 60

static const struct stall stream = {
	.connection.id = { 1, 2 }, .impact = IMPACT_HARMLESS, .basis = BASIS_STREAM, .one_way = true
};

static void a_hint_or_a_sentinels_stall_begins_a_spell(void **state)
{
	struct np_hold_event hold = { .head = { 100, .type = NP_EVENT_HOLD } };
	struct spell spell = { .linger_ns = LINGER };

	(void)state;
	spell_hear(&spell, &(struct np_header){ 100, .type = NP_EVENT_RESUME });
	spell_hear(&spell, &hold.head);
	assert_int_equal(spell.until_ns, 0);
	hold.hold.flags = NP_HOLD_UNSEEN;
	spell_hear(&spell, &hold.head);
	assert_int_equal(spell.until_ns, 160);
	spell_hear(&spell, &(struct np_header){ 500, .type = NP_EVENT_HINT });
	spell_hear(&spell, &(struct np_header){ 499, .type = NP_EVENT_HINT });
	assert_int_equal(spell.until_ns, 560);
}

static void every_stall_prolongs_it_but_a_streams(void **state)
{
	struct spell spell = { .linger_ns = LINGER };

	(void)state;
	for (enum basis basis = 0; basis < BASIS_COUNT; basis++) {
		spell.until_ns = 0;
		assert_int_equal(spell_weigh(&spell, &(struct stall){ .basis = basis }, 100),
				 basis == BASIS_STREAM);
		assert_int_equal(spell.until_ns, basis == BASIS_STREAM ? 0 : 160);
	}
}

static void a_stream_is_no_news_until_it_is_answered_or_blocks(void **state)
{
	struct stall unsure = stream, answered, blocking, other;
	struct spell spell = { .linger_ns = LINGER };

	(void)state;
	unsure.impact = IMPACT_UNKNOWN;
	unsure.basis = BASIS_WRITER_WENT_ON;
	answered = blocking = other = unsure;
	answered.one_way = false;
	blocking.impact = IMPACT_BLOCKING;
	other.connection.id = (struct np_conn_id){ 2, 1 };
	spell_weigh(&spell, &stream, 100);
	assert_false(spell_weigh(&spell, &unsure, 100));
	assert_int_equal(spell.until_ns, 0);
	spell_weigh(&spell, &answered, 200);
	assert_int_equal(spell.until_ns, 260);
	spell_weigh(&spell, &blocking, 300);
	assert_int_equal(spell.until_ns, 360);
	spell_weigh(&spell, &other, 400);
	assert_int_equal(spell.until_ns, 460);
}

static void a_plain_stall_gets_one_short_spell_for_each_sender(void **state)
{
	struct np_hold_event hold = { .head.type = NP_EVENT_HOLD,
				      .hold = { .flags = NP_HOLD_UNSEEN, .writer.comm = "shop" },
				      .is_plain = true };
	struct spell spell = { .linger_ns = NS(60 * SECOND) };

	(void)state;
	spell_hear(&spell, &hold.head);
	hold.head.time_ns = 100;
	spell_hear(&spell, &hold.head);
	assert_int_equal(spell.until_ns, NS(FIRST_LOOK_US));
	hold.tuple.remote_port = 6379;
	spell_hear(&spell, &hold.head);
	assert_int_equal(spell.until_ns, NS(FIRST_LOOK_US) + 100);
}

static void a_plain_stall_prolongs_it_unless_its_answer_shows_who_waited(void **state)
{
	struct stall plain = { .is_plain = true,
			       .impact = IMPACT_BLOCKING,
			       .writer_asleep = true,
			       .followed_by = SEQUEL_REPLY,
			       .followed_us = 50 };
	struct spell spell = { .linger_ns = LINGER };

	(void)state;
	spell_weigh(&spell, &plain, 100);
	assert_int_equal(spell.until_ns, 0);
	plain.peer = &(struct peer){ .asleep = false };
	spell_weigh(&spell, &plain, 100);
	assert_int_equal(spell.until_ns, 160);
	plain.peer = NULL;
	plain.followed_us = 2 * SOON_US;
	spell_weigh(&spell, &plain, 200);
	assert_int_equal(spell.until_ns, 260);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hint_or_a_sentinels_stall_begins_a_spell),
		cmocka_unit_test(every_stall_prolongs_it_but_a_streams),
		cmocka_unit_test(a_stream_is_no_news_until_it_is_answered_or_blocks),
		cmocka_unit_test(a_plain_stall_gets_one_short_spell_for_each_sender),
		cmocka_unit_test(a_plain_stall_prolongs_it_unless_its_answer_shows_who_waited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
