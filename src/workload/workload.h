/* Names the unit, container and pod of a cgroup, from its path and the kubelet's log folders. */
#pragma once

#include "record/model.h"

#define WORKLOADS_CGROUPS 2048

struct workloads;

/* `log_folder` is the kubelet's, /var/log. The string must outlive the table. */
struct workloads *workloads_new(const char *log_folder);
void workloads_free(struct workloads *workloads);

/* Remembers a cgroup's path. The table is bounded and forgets what was used longest ago. */
void workloads_learn(struct workloads *workloads, const struct np_cgroup_event *event);

/* False for a cgroup that was never learnt or is forgotten: the kernel must then name it again. */
bool workloads_know(const struct workloads *workloads, enum np_hierarchy hierarchy, uint32_t id);

/* Sets `workload` to what the process's cgroups say. False, and untouched, if they say nothing. */
bool workloads_find(struct workloads *workloads, const uint32_t cgroup[NP_HIERARCHIES],
		    struct workload *workload);
