/* The parts of a workload's names that outlive one pod, one login or one connection. */
#pragma once

#include "record/model.h"

struct workload_name {
	char unit[sizeof(((struct workload *)0)->unit)]; /* session-4.scope is session.scope */
	char owner[sizeof(((struct workload *)0)->pod)]; /* of the pod, or the service; or "" */
	char revision[11];				 /* a Deployment's pod-template-hash */
};

void workload_name(const struct workload *workload, struct workload_name *name);
