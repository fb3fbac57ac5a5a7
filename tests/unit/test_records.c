#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "output/sinks.h"
#include "record/names.h"
#include "recording/reader.h"
#include "recording/store.h"
#include "util/util.h"

#define MOMENT_US 1769860801113000 /* 2026-01-31T12:00:01.113Z */

/* Static, so that their padding is zero and whole structs can be compared. */
static const struct workload workload = { "a.service", "c0ffee", "web-1", "shop", "app" };
static const struct frame frames[] = { { "send \"x\"", "", "", .own = true },
				       { "main", "shop.c", "python", .line = 9, .inlined = true } };
static const struct stack stack = { .count = 2, .frames = frames };
static const struct round steps = {
	2,
	{ { -50, STEP_MODE, SIDE_PEER, EVIDENCE_OBSERVED, 0, REASON_IDLE, true, 14 },
	  { 10, STEP_HOLD, SIDE_WRITER, EVIDENCE_INFERRED, 11, REASON_NONE, false, 0 } },
};

#define PROCESS                                                                                    \
	{                                                                                          \
		4121, 4122, "caf\u00e9\x1b\xc2\x9b", "php8.2", "worker", NULL                      \
	}
#define CONNECTION                                                                                 \
	{                                                                                          \
		{ { [10] = 0xff, 0xff, 10, 0, 0, 1 }, 51514 }, { { 0xfd, [15] = 2 }, 11211 },      \
			{ 0xfffffffe, 7 }, ROLE_SERVER                                             \
	}

static const struct peer peer = { PROCESS, "db-1", 43000, REASON_PROMPT_REPLY,
				  true,	   true,   true,  true,
				  100,	   150,	   70,	  true };
static struct parcel parcel;

static char *to_json(const struct record *record)
{
	size_t length;
	char *text;
	FILE *stream = open_memstream(&text, &length);
	struct sink *sink = json_sink_new(stream);

	sink->put(sink, record);
	assert_int_equal(sink->flush(sink), 0);
	sink->free(sink);
	fclose(stream);
	return text;
}

/* Through JSON, and then through the store that a replay puts it through. */
static struct record *round_trip(const struct record *record)
{
	struct store *store = store_new();
	char *text = to_json(record);
	int fd = memfd_create("recording", 0);
	struct reader *reader;
	uint32_t host;

	assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
	free(text);
	reader = reader_new(fd, "test");
	assert_int_equal(reader_next(reader, &parcel), READER_RECORD);
	reader_free(reader);
	store_add(store, &parcel, (struct join_origin){});
	memset(&parcel, 0x55, sizeof(parcel));
	assert_true(store_get(store, 1, &parcel, &host));
	store_free(store);
	return &parcel.record;
}

static void a_stall_loses_nothing(void **state)
{
	static const struct record record = { RECORD_STALL, MOMENT_US, NULL,
					      .stall = { { 1, 2, "php", "php8.2", "", &workload },
							 CONNECTION,
							 0xffffffff,
							 11,
							 5000000000,
							 30,
							 NP_HELD_AUTOCORK,
							 NP_RELEASED_DISCARDED,
							 CAUSE_AUTOCORK,
							 EVIDENCE_OBSERVED,
							 31,
							 12,
							 5,
							 { 1, 2, 3, 4 },
							 40,
							 &peer,
							 &stack,
							 &stack,
							 &steps,
							 &steps,
							 31,
							 true,
							 true,
							 true,
							 true,
							 7,
							 2,
							 SEQUEL_REPLY,
							 40,
							 IMPACT_BLOCKING,
							 BASIS_ANSWERED } };
	struct stall *stall = &round_trip(&record)->stall;

	(void)state;
	assert_memory_equal(stall->writer.workload, &workload, sizeof(workload));
	assert_memory_equal(stall->peer, &peer, sizeof(peer));
	assert_memory_equal(stall->round, &steps, sizeof(steps));
	assert_memory_equal(stall->first_round, &steps, sizeof(steps));
	assert_int_equal(stall->stack->count, 2);
	assert_string_equal(stall->stack->frames[0].function, frames[0].function);
	assert_string_equal(stall->previous_stack->frames[1].module, frames[1].module);

	stall->writer.workload = &workload;
	stall->peer = &peer;
	stall->round = stall->first_round = &steps;
	stall->stack = stall->previous_stack = &stack;
	assert_memory_equal(&parcel.record, &record, sizeof(record));
}

static void the_other_records_lose_nothing(void **state)
{
	static const struct record records[] = {
		{ RECORD_ACK_WAIT, MOMENT_US, NULL,
		  .suspect = { { PROCESS, "", 43000, REASON_FIN, true, true, true, true, 1, 2, 3 },
			       CONNECTION,
			       42,
			       PROCESS,
			       4608,
			       AWAITED_ACK } },
		{ RECORD_ACK_MODE, MOMENT_US, NULL,
		  .ack_mode = { PROCESS, CONNECTION, MODE_QUICK, MODE_DELAYED, REASON_ECN,
				EVIDENCE_OBSERVED, 255, 1, 40000 } },
		{ RECORD_TRAFFIC, MOMENT_US, NULL,
		  .traffic = { PROCESS,
			       CONNECTION,
			       { 5000000000, 6000000000, 3, 4, 52, 1, .sndbuf = 16384,
				 .sndbuf_limited_us = 250000 } } },
		{ RECORD_SUMMARY, MOMENT_US, NULL,
		  .summary = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 10, 11, 12, true, NULL, NULL, true } },
		{ RECORD_ACTIVITY, MOMENT_US, NULL,
		  .activity = { PROCESS, { { 0xfd }, 80 }, ROLE_SERVER, 400 } },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		assert_memory_equal(round_trip(&records[i]), &records[i], sizeof(records[i]));
}

static void unknowns_are_left_out_and_controls_are_escaped(void **state)
{
	const struct record record = {
		RECORD_STALL, MOMENT_US, NULL,
		.stall = { .writer.comm = "\x1b\x7f\xc2\x9b\u2028\xe2\x80\xae\u00e9", .held_us = 5 }
	};
	char *text = to_json(&record);

	(void)state;
	assert_string_equal(text, "{\"type\":\"stall\",\"time\":\"2026-01-31T12:00:01.113000Z\","
				  "\"comm\":\"\\u001b\\u007f\\u009b\\u2028\\u202e\u00e9\","
				  "\"role\":\"client\",\"seq\":0,\"held_us\":5,\"cause\":\"other\","
				  "\"evidence\":\"inferred\"}\n");
	free(text);
}

static void times_are_read_in_every_rfc_3339_form(void **state)
{
	static const char *const same[] = { "2026-01-31T12:00:01.113Z",
					    "2026-01-31t12:00:01.113000999z",
					    "2026-01-31 17:30:01.113+05:30",
					    "2026-01-30T23:00:01.113-1300" };
	static const char *const wrong[] = { "",
					     "2026-02-30T12:00:01Z",
					     "2026-01-31T12:00:01",
					     "2026-01-31T24:00:00Z",
					     "1969-12-31T23:59:59Z",
					     "2026-01-31T12:00:01Zx" };
	int64_t time_us;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		assert_true(timestamp_parse(same[i], &time_us));
		assert_int_equal(time_us, MOMENT_US);
	}
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(timestamp_parse(wrong[i], &time_us));
	assert_true(timestamp_parse("2016-12-31T23:59:60Z", &time_us));
	assert_int_equal(time_us, 1483228800000000);
}

static void any_text_of_a_frame_comes_out_as_it_went_in(void **state)
{
	static const char *const texts[] = {
		"save at cart.py:41 (python)",
		"put at a.c:7 (shop, inlined)",
		"0x1f (libc.so.6)",
		"main (php, native)",
		"?? (generated code)",
		"JS:*a at b /c.js:1:2 (perf map)",
		"f(int) at x:y.cc:07 (a (b))",
		"0x0 (x)",
		"0xZ",
		"",
		" ()",
		"a at  (python, inlined)",
	};
	char text[FRAME_SIZE], again[FRAME_SIZE];
	struct frame frame;

	(void)state;
	for (size_t i = sizeof(texts) / sizeof(*texts); i--;) {
		snprintf(text, sizeof(text), "%s", texts[i]);
		frame = frame_parse(text);
		assert_string_equal(frame_format(&frame, again), texts[i]);
	}
	assert_string_equal(frame.file, "cart.py");
	assert_true(frame.line == 41 && frame.runtime == RUNTIME_PYTHON && frame.own);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_text_of_a_frame_comes_out_as_it_went_in),
		cmocka_unit_test(a_stall_loses_nothing),
		cmocka_unit_test(the_other_records_lose_nothing),
		cmocka_unit_test(unknowns_are_left_out_and_controls_are_escaped),
		cmocka_unit_test(times_are_read_in_every_rfc_3339_form),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
