/* Reads a cgroup's path the way that systemd, the container runtimes and the kubelet write it. */
#pragma once

#include "record/model.h"

#define CONTAINER_ID_LEN 64
#define POD_UID_SIZE 37

/* Sets the unit and container ID of `workload`, and `pod_uid`; each is "" if the path has none. */
void workload_parse_path(const struct np_cgroup_event *event, struct workload *workload,
			 char pod_uid[POD_UID_SIZE]);

/* The same from /proc, by the first hierarchy that tells most. */
void workload_of_process(int pid, struct workload *workload);
