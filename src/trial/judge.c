#include "trial/judge.h"

#include <math.h>

#define FEWEST_EXCHANGES 5
#define FEWEST_STALLS 3
#define FEWEST_AGAIN 3
#define SLOWER 1.1	 /* by less, it is only no gain */
#define CHANGE 2.0	 /* by this factor, traffic is no longer the same */
#define STALLS_LEFT 0.25 /* of their rate before */

enum standing standing_of(const struct conduct *conduct)
{
	const uint64_t *us = conduct->stalled_us;

	if (us[IMPACT_BLOCKING] + (conduct->streams ? 0 : us[IMPACT_UNKNOWN]) > us[IMPACT_HARMLESS])
		return STANDING_CURABLE;
	return conduct->streams || us[IMPACT_HARMLESS] ? STANDING_SPARED : STANDING_HEALTHY;
}

void half_add(struct half *half, uint64_t took_us, uint32_t segments, uint32_t bytes)
{
	spread_add(&half->times, took_us, 1);
	half->squares += (double)took_us * (double)took_us;
	half->segments += segments;
	half->bytes += bytes;
}

static struct trial_half half_report(const struct half *half)
{
	return (struct trial_half){ half->times.count,
				    half->stalls,
				    spread_percentile(&half->times, 50),
				    spread_percentile(&half->times, 99),
				    half->segments,
				    half->duration_us,
				    half->bytes,
				    .delayed = {} };
}

static double each(const struct half *half, uint64_t total)
{
	return (double)total / (double)half->times.count;
}

/* By time, and not by exchange: one connection that is cured makes far more of those. */
static double rate(const struct half *half, uint64_t count)
{
	return (double)count / (double)half->duration_us;
}

/* Of the mean time, leaving out what the stalls themselves add to it. */
static double variance(const struct half *half)
{
	double mean = each(half, half->times.total), stalled = each(half, half->stalled_us);
	double of_stalls =
		half->stalls ? stalled * ((double)half->stalled_us / (double)half->stalls - stalled)
			     : 0;

	return fmax(half->squares / (double)half->times.count - mean * mean - fmax(of_stalls, 0),
		    0) /
	       (double)half->times.count;
}

/*
 * The second time without the option, or NULL. Where the program read the option it can't be put
 * back, and the first time serves if both ends were seen to wait then.
 */
static const struct half *control_of(const struct half halves[HALVES], const struct trial *trial)
{
	if (halves[AGAIN].times.count >= FEWEST_AGAIN)
		return &halves[AGAIN];
	return trial->in_doubt && halves[BEFORE].blocked_us > halves[BEFORE].stalled_us / 2
		       ? &halves[BEFORE]
		       : NULL;
}

static const char *lack_of(const struct half halves[HALVES], const struct trial *trial)
{
	if (!halves[BEFORE].times.count && halves[BEFORE].stalls >= FEWEST_STALLS)
		return "no reply comes on these connections, so the trial can't time them; go by "
		       "the program's own clock";
	if (halves[BEFORE].times.count < FEWEST_EXCHANGES || halves[BEFORE].stalls < FEWEST_STALLS)
		return "there was too little traffic before the change; give it a longer -d";
	if (halves[AFTER].times.count < FEWEST_EXCHANGES)
		return "there was too little traffic after the change";
	if (!trial->sockets)
		return "no socket was changed, as Nagle held nothing more or the program set the "
		       "option itself";
	if (!control_of(halves, trial))
		return "too little was measured with the option put back, so the program may have "
		       "changed by itself";
	return NULL;
}

/* A client that waits for each reply makes more requests once cured, so only a fall counts. */
static const char *change_of(const struct half *before, const struct half *after)
{
	double sizes = each(after, after->bytes) / each(before, before->bytes);

	if (each(after, after->duration_us) > CHANGE * each(before, before->duration_us))
		return "the traffic fell by more than half";
	return sizes > CHANGE || sizes < 1 / CHANGE
		       ? "the traffic changed: its messages had other sizes"
		       : NULL;
}

static double mean(const struct half *half)
{
	return each(half, half->times.total);
}

static double chance(const struct half *one, const struct half *other)
{
	return 2 * sqrt(variance(one) + variance(other));
}

static bool is_slower(const struct half *half, const struct half *than)
{
	return mean(half) > SLOWER * mean(than) + chance(half, than) &&
	       rate(half, half->bytes) < SLOWER * rate(than, than->bytes);
}

static void conclude(struct trial *trial, enum trial_verdict verdict, const char *because)
{
	trial->verdict = verdict;
	trial->because = because;
}

/*
 * A cure must win back at least half of the time that was stalled, beyond what chance explains. It
 * is held against the quicker of the two times without the option, so that drift earns nothing.
 */
void trial_judge(const struct half halves[HALVES], bool sees_clients, struct trial *trial)
{
	const struct half *before = &halves[BEFORE], *after = &halves[AFTER],
			  *again = control_of(halves, trial), *quicker;
	double surplus;

	trial->before = half_report(before);
	trial->after = half_report(after);
	trial->again = half_report(&halves[AGAIN]);
	conclude(trial, TRIAL_INCONCLUSIVE, lack_of(halves, trial));
	if (trial->because)
		return;
	quicker = mean(again) < mean(before) ? again : before;
	surplus = mean(quicker) - mean(after) - each(before, before->stalled_us) / 2;
	if (is_slower(after, before) && is_slower(after, again))
		conclude(trial, TRIAL_WORSE,
			 "the exchanges were slower with the option than before and after it");
	else if (change_of(before, after))
		trial->because = change_of(before, after);
	else if (rate(after, after->lasting_stalls) > STALLS_LEFT * rate(before, before->stalls))
		conclude(trial, TRIAL_NO_GAIN, "the stalls went on");
	else if (after->lasting_stalls)
		trial->because =
			"some stalls went on, on sockets that did not get or keep the option";
	else if (fabs(surplus) < chance(quicker, after))
		trial->because = "the stalls ended, but the exchanges vary too much to show a "
				 "gain; give it a longer -d";
	else if (surplus < 0)
		conclude(trial, TRIAL_NO_GAIN,
			 "the stalls ended, but less than half of their time was won back");
	else if (after->changed_stream)
		trial->because =
			"the stalls ended, but a stream to the same service began meanwhile, and "
			"the option may have slowed it; try again while that runs";
	else
		conclude(trial, TRIAL_CURED,
			 sees_clients ? "the stalls ended, and the exchanges got that much faster"
				      : "the stalls ended, and the replies left that much sooner; "
					"the clients' side was not seen");
	/* Where the stalls went on, the option had no chance to show anything. */
	trial->withdraws = trial->verdict == TRIAL_WORSE ||
			   (trial->verdict == TRIAL_NO_GAIN && !after->lasting_stalls);
}
