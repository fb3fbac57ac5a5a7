#include "stack/budget.h"

#include <sys/param.h>

#include "util/util.h"

#define ALLOWANCE_NS INT64_C(750000000)
#define STEPS_UNTIMED 4096

/* By the clock of this thread's own work, which a busy host does not move. */
static struct work {
	int64_t began_ns, until_ns;
} works[3];
static int depth;
static unsigned int steps_untimed;
static bool is_spent;
static int64_t stacks_left_ns, stacks_refilled_ns;

static int64_t worked_ns(void)
{
	return (int64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void work_begin(int64_t allowance_ns)
{
	int64_t now = worked_ns();

	works[++depth] = (struct work){ now, now + allowance_ns };
	is_spent = allowance_ns <= 0;
}

void budget_begin_stack(void)
{
	int64_t now = (int64_t)clock_ns(CLOCK_MONOTONIC);

	stacks_left_ns = MIN(stacks_left_ns + (now - stacks_refilled_ns) / 2, ALLOWANCE_NS);
	stacks_refilled_ns = now;
	work_begin(stacks_left_ns);
	stacks_left_ns = 0;
	works[depth].began_ns = -1;
}

void budget_begin_file(void)
{
	work_begin(ALLOWANCE_NS);
}

void budget_end(void)
{
	const struct work *ended = &works[depth--];
	int64_t now = worked_ns();

	if (ended->began_ns < 0)
		stacks_left_ns = MAX(ended->until_ns - now, 0);
	else
		works[depth].until_ns += now - ended->began_ns;
	is_spent = depth && now >= works[depth].until_ns;
}

bool budget_allows(unsigned int steps)
{
	steps_untimed += steps;
	if (steps_untimed >= STEPS_UNTIMED) {
		steps_untimed = 0;
		is_spent = depth && worked_ns() >= works[depth].until_ns;
	}
	return !is_spent;
}
