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

/* Finds pod, namespace and container names in the names of the kubelet's log files. */
/* Adds what it finds under `log_folder` to `workload`. Lists two folders, and opens no log. */
void workload_ask_kubelet(const char *log_folder, const char *pod_uid, struct workload *workload);
