#include "findings/tally.h"

#define MOST_PORTS 8

struct delay_sums {
	struct delay_sums *next;
	struct spread lost;
	uint64_t stalls;
	uint32_t most_stalls;
	struct request worst;
	struct delays delays;
};

void delay_sums_add(struct delay_sums **sums, const struct request *request)
{
	struct delay_sums *sum;

	for (int i = 1;
	     *sums && (*sums)->worst.connection.local.port != request->connection.local.port; i++) {
		if (i == MOST_PORTS)
			return;
		sums = &(*sums)->next;
	}
	sum = *sums = *sums ?: xalloc(sizeof(*sum));
	spread_add(&sum->lost, request->delayed_us, 1);
	sum->stalls += request->stalls;
	sum->most_stalls = MAX(sum->most_stalls, request->stalls);
	if (request->delayed_us < sum->worst.delayed_us)
		return;
	sum->delays = request->delays ? *request->delays : (struct delays){};
	sum->worst = *request;
	sum->worst.process.workload = NULL;
	sum->worst.delays = &sum->delays;
}

uint64_t delay_sums_stalls(const struct delay_sums *sums)
{
	return sums ? sums->stalls + delay_sums_stalls(sums->next) : 0;
}

void delay_sums_free(struct delay_sums *sums)
{
	if (!sums)
		return;
	delay_sums_free(sums->next);
	spread_clear(&sums->lost);
	free(sums);
}

const struct request *delay_sums_report(const struct delay_sums *sums, struct delayed *delayed)
{
	const struct delay_sums *most = sums;

	if (!sums)
		return NULL;
	for (; sums; sums = sums->next)
		if (sums->lost.total > most->lost.total)
			most = sums;
	*delayed = (struct delayed){ .port = most->worst.connection.local.port,
				     .requests = most->lost.count,
				     .median_us = spread_percentile(&most->lost, 50),
				     .max_us = most->lost.most,
				     .max_stalls = most->most_stalls };
	return &most->worst;
}
