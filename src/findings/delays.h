/* Adds up the requests that one finding's stalls held up. */
#pragma once

#include "record/model.h"
#include "util/spread.h"

/* Starts as NULL. There is an entry for each port at which the requests came. */
struct delay_sums;

void delay_sums_add(struct delay_sums **sums, const struct request *request);
uint64_t delay_sums_stalls(const struct delay_sums *sums);
void delay_sums_free(struct delay_sums *sums);

/* Of the port that lost most time, but for `of`. Returns its worst request, or NULL. */
const struct request *delay_sums_report(const struct delay_sums *sums, struct delayed *delayed);
