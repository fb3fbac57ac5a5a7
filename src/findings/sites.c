#include "findings/sites.h"

#include "record/stack.h"

/* Misra and Gries's count, which keeps any pattern that has a fifth of the votes. */
static void pattern_vote(struct pattern_poll *poll, const struct write_pattern *pattern,
			 uint64_t votes)
{
	size_t weakest = 0;
	uint64_t spent;

	for (size_t i = 0; i < PATTERN_CANDIDATES; i++) {
		if (!memcmp(&poll->candidates[i].pattern, pattern, sizeof(*pattern))) {
			poll->candidates[i].votes += votes;
			return;
		}
		if (poll->candidates[i].votes < poll->candidates[weakest].votes)
			weakest = i;
	}
	spent = MIN(votes, poll->candidates[weakest].votes);
	for (size_t i = 0; i < PATTERN_CANDIDATES; i++)
		poll->candidates[i].votes -= spent;
	if (!poll->candidates[weakest].votes) {
		poll->candidates[weakest].pattern = *pattern;
		poll->candidates[weakest].votes = votes - spent;
	}
}

static struct write_pattern pattern_elect(const struct pattern_poll *poll)
{
	size_t best = 0;

	for (size_t i = 1; i < PATTERN_CANDIDATES; i++)
		if (poll->candidates[i].votes > poll->candidates[best].votes)
			best = i;
	return poll->candidates[best].pattern;
}

/* The copy of the write before is the smaller, and can end short of the user's own frames. */
static bool is_telling(const struct stack *previous, const struct stall *stall)
{
	return previous && stack_ownership(previous) >= stack_ownership(stall->stack);
}

static struct site_tally *site_find(struct sites *sites, const struct stall *stall)
{
	for (struct site_tally *each = sites->each; each < sites->each + sites->count; each++)
		if (stack_is_same(each->site.stack, stall->stack) &&
		    (!is_telling(each->site.previous_stack, stall) ||
		     !is_telling(stall->previous_stack, stall) ||
		     stack_is_same(each->site.previous_stack, stall->previous_stack)))
			return each;
	return sites->count < FINDING_SITES ? &sites->each[sites->count++] : NULL;
}

static void stack_keep_longer(const struct stack **kept, const struct stack *stack)
{
	int more_own =
		stack && *kept ? (int)stack_ownership(stack) - (int)stack_ownership(*kept) : 0;

	if (stack && (!*kept || more_own > 0 || (!more_own && stack->count > (*kept)->count))) {
		free((void *)*kept);
		*kept = stack_copy(stack);
	}
}

void sites_add(struct sites *sites, const struct stall *stall)
{
	struct write_pattern pattern = {
		stall->ahead_bytes, stall->previous_write_bytes, stall->one_call, stall->writes, {}
	};
	struct site_tally *each;

	memcpy(pattern.write_bytes, stall->write_bytes, sizeof(pattern.write_bytes));
	pattern_vote(&sites->patterns, &pattern, stall->held_us + 1);
	if (stall->stack_note && !sites->note)
		sites->note = xstrdup(stall->stack_note);
	if (!stall->stack || !stall->stack->count)
		return;
	if (!sites->each)
		sites->each = xalloc(FINDING_SITES * sizeof(*sites->each));
	each = site_find(sites, stall);
	if (!each)
		return;
	each->site.stalls++;
	each->site.stalled_us += stall->held_us;
	pattern_vote(&each->patterns, &pattern, stall->held_us + 1);
	stack_keep_longer(
		&each->site.stack,
		&(struct stack){ stall->stack->count, stall->stack->frames, stall->stack_note });
	stack_keep_longer(&each->site.previous_stack, stall->previous_stack);
}

void sites_clear(struct sites *sites)
{
	for (size_t i = 0; i < sites->count; i++) {
		free((void *)sites->each[i].site.stack);
		free((void *)sites->each[i].site.previous_stack);
	}
	free(sites->each);
	free(sites->note);
	*sites = (struct sites){};
}

static int site_compare(const void *left, const void *right)
{
	const struct site *a = left, *b = right;

	return (a->stalled_us < b->stalled_us) - (a->stalled_us > b->stalled_us);
}

void sites_report(const struct sites *sites, struct finding *finding)
{
	for (size_t i = 0; i < sites->count; i++) {
		finding->sites[i] = sites->each[i].site;
		finding->sites[i].pattern = pattern_elect(&sites->each[i].patterns);
	}
	finding->site_count = sites->count;
	qsort(finding->sites, sites->count, sizeof(*finding->sites), site_compare);
	finding->pattern =
		sites->count ? finding->sites[0].pattern : pattern_elect(&sites->patterns);
	finding->stack = finding->sites[0].stack;
	finding->previous_stack = finding->sites[0].previous_stack;
	finding->stack_note = sites->note;
}
