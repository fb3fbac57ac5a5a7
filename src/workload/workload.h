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

/* The parts of a workload's names that outlive one pod, one login or one connection. */
struct workload_name {
	char unit[sizeof(((struct workload *)0)->unit)]; /* session-4.scope is session.scope */
	char owner[sizeof(((struct workload *)0)->pod)]; /* of the pod, or the service; or "" */
	char revision[11];				 /* a Deployment's pod-template-hash */
};

void workload_name(const struct workload *workload, struct workload_name *name);

#define CONTAINER_ID_LEN 64
#define POD_UID_SIZE 37

/* Sets the unit and container ID of `workload`, and `pod_uid`; each is "" if the path has none. */
void workload_parse_path(const struct np_cgroup_event *event, struct workload *workload,
			 char pod_uid[POD_UID_SIZE]);

/* The same from /proc, by the first hierarchy that tells most. */
void workload_of_process(int pid, struct workload *workload);

/* Adds the pod, namespace and container that the kubelet's log files are named for. Opens none. */
void workload_ask_kubelet(const char *log_folder, const char *pod_uid, struct workload *workload);
