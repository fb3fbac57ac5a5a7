#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "recording/sorter.h"

#define PRIME 1000003

static int compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Each number below `count` once, out of order. */
static struct sorter *shuffled(uint64_t count, size_t batch)
{
	struct sorter *sorter = sorter_new(sizeof(uint64_t), batch, compare);

	for (uint64_t i = 0; i < count; i++)
		sorter_add(sorter, &(uint64_t){ i * PRIME % count });
	return sorter;
}

static void assert_sorts(uint64_t count, size_t batch)
{
	struct sorter *sorter = shuffled(count, batch);
	uint64_t item, taken = 0;

	while (sorter_next(sorter, &item))
		assert_int_equal(item, taken++);
	assert_int_equal(taken, count);
	assert_false(sorter_failed(sorter));
	sorter_free(sorter);
}

static void sorts_around_the_edges_of_a_batch(void **state)
{
	(void)state;
	for (uint64_t count = 0; count <= 40; count++)
		assert_sorts(count, 4);
}

static void sorts_through_a_temporary_file(void **state)
{
	(void)state;
	assert_sorts(600000, 50000);
}

static void fails_without_a_folder_for_that_file(void **state)
{
	struct sorter *sorter;
	uint64_t item;

	(void)state;
	setenv("TMPDIR", "/nonexistent", 1);
	sorter = shuffled(600000, 50000);
	assert_false(sorter_next(sorter, &item));
	assert_true(sorter_failed(sorter));
	sorter_free(sorter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sorts_around_the_edges_of_a_batch),
		cmocka_unit_test(sorts_through_a_temporary_file),
		cmocka_unit_test(fails_without_a_folder_for_that_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
