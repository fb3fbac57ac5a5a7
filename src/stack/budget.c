#include "stack/budget.h"

#define ALLOWANCE_NS INT64_C(750000000)
#define STEPS_UNTIMED 4096

/* In this thread's own processor time, which a busy host does not move. 0 while idle. */
static int64_t stack_until_ns, file_until_ns;
static int64_t stacks_left_ns, refilled_ns, grace_ns;
static unsigned int steps_untimed;
static bool is_spent;

static int64_t worked_ns(void)
{
	return (int64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void clock_consult(void)
{
	int64_t until_ns = file_until_ns ?: stack_until_ns;

	steps_untimed = 0;
	is_spent = until_ns && worked_ns() >= until_ns;
}

void budget_begin_stack(void)
{
	int64_t now = (int64_t)clock_ns(CLOCK_MONOTONIC);

	stacks_left_ns = MIN(stacks_left_ns + (now - refilled_ns) / 2, ALLOWANCE_NS);
	refilled_ns = now;
	grace_ns = stacks_left_ns == ALLOWANCE_NS ? 2 * ALLOWANCE_NS : 0;
	stack_until_ns = worked_ns() + stacks_left_ns;
	clock_consult();
}

void budget_end_stack(void)
{
	stacks_left_ns = stack_until_ns - worked_ns();
	stack_until_ns = 0;
	clock_consult();
}

void budget_begin_file(void)
{
	file_until_ns = worked_ns() + ALLOWANCE_NS;
	clock_consult();
}

void budget_end_file(void)
{
	int64_t forgiven_ns = MIN(worked_ns() - (file_until_ns - ALLOWANCE_NS), grace_ns);

	grace_ns -= forgiven_ns;
	stack_until_ns += stack_until_ns ? forgiven_ns : 0;
	file_until_ns = 0;
	clock_consult();
}

bool budget_allows(unsigned int steps)
{
	steps_untimed += steps;
	if (steps_untimed >= STEPS_UNTIMED)
		clock_consult();
	return !is_spent;
}
