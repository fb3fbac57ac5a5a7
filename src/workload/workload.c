#include "workload/workload.h"

#include <uthash.h>
#include <utlist.h>

#define FIRST_RETRY_NS 100000000ULL
#define LAST_RETRY_NS 60000000000ULL

struct cgroup {
	uint64_t key;
	struct workload workload;
	char pod_uid[POD_UID_SIZE];
	uint64_t asked_ns;
	uint64_t retry_ns; /* how long after that the kubelet's folders may be listed again */
	struct cgroup *prev, *next;
	UT_hash_handle hh;
};

struct workloads {
	const char *log_folder;
	struct cgroup *by_key;
	struct cgroup *by_use; /* used longest ago first */
};

static uint64_t cgroup_key(uint32_t hierarchy, uint32_t id)
{
	return (uint64_t)hierarchy << 32 | id;
}

static struct cgroup *cgroup_find(const struct workloads *workloads, uint64_t key)
{
	struct cgroup *cgroup;

	HASH_FIND(hh, workloads->by_key, &key, sizeof(key), cgroup);
	return cgroup;
}

static void cgroup_forget(struct workloads *workloads, struct cgroup *cgroup)
{
	HASH_DEL(workloads->by_key, cgroup);
	DL_DELETE(workloads->by_use, cgroup);
	free(cgroup);
}

static void cgroup_touch(struct workloads *workloads, struct cgroup *cgroup)
{
	DL_DELETE(workloads->by_use, cgroup);
	DL_APPEND(workloads->by_use, cgroup);
}

static bool cgroup_lacks_names(const struct cgroup *cgroup)
{
	const struct workload *workload = &cgroup->workload;

	if (!cgroup->pod_uid[0])
		return false;
	return workload->container_id[0] ? !workload->container[0] : !workload->pod[0];
}

static void cgroup_complete(const struct workloads *workloads, struct cgroup *cgroup)
{
	uint64_t now;

	if (!cgroup_lacks_names(cgroup))
		return;
	now = clock_ns(CLOCK_MONOTONIC);
	if (now - cgroup->asked_ns < cgroup->retry_ns)
		return;
	workload_ask_kubelet(workloads->log_folder, cgroup->pod_uid, &cgroup->workload);
	cgroup->asked_ns = now;
	cgroup->retry_ns = MIN(MAX(2 * cgroup->retry_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
}

/* How much a cgroup tells. */
static int cgroup_rank(const struct cgroup *cgroup)
{
	const struct workload *workload = &cgroup->workload;

	return (workload->container_id[0] ? 4 : 0) + (workload->pod[0] ? 2 : 0) +
	       (workload->unit[0] ? 1 : 0);
}

struct workloads *workloads_new(const char *log_folder)
{
	struct workloads *workloads = xalloc(sizeof(*workloads));

	workloads->log_folder = log_folder;
	return workloads;
}

void workloads_free(struct workloads *workloads)
{
	HASH_DRAIN(workloads->by_key, cgroup, );
	free(workloads);
}

void workloads_learn(struct workloads *workloads, const struct np_cgroup_event *event)
{
	struct cgroup *cgroup = xalloc(sizeof(*cgroup)), *old;

	cgroup->key = cgroup_key(event->hierarchy, event->head.seq);
	workload_parse_path(event, &cgroup->workload, cgroup->pod_uid);
	old = cgroup_find(workloads, cgroup->key);
	/* Named twice: keep the pod's names, since its logs may be gone by now. */
	if (old && old->pod_uid[0] && !strcmp(old->pod_uid, cgroup->pod_uid) &&
	    !strcmp(old->workload.container_id, cgroup->workload.container_id)) {
		free(cgroup);
		return;
	}
	if (!old && HASH_COUNT(workloads->by_key) == WORKLOADS_CGROUPS)
		old = workloads->by_use;
	if (old)
		cgroup_forget(workloads, old);
	HASH_ADD(hh, workloads->by_key, key, sizeof(cgroup->key), cgroup);
	DL_APPEND(workloads->by_use, cgroup);
	cgroup_complete(workloads, cgroup);
}

bool workloads_know(const struct workloads *workloads, enum np_hierarchy hierarchy, uint32_t id)
{
	return cgroup_find(workloads, cgroup_key(hierarchy, id)) != NULL;
}

/*
 * One hierarchy is taken whole. Where both are mounted, a runtime may move a container in v1 only,
 * and v2 then names the runtime's own service.
 */
bool workloads_find(struct workloads *workloads, const uint32_t cgroup[NP_HIERARCHIES],
		    struct workload *workload)
{
	int best = 0;

	for (uint32_t hierarchy = 0; hierarchy < NP_HIERARCHIES; hierarchy++) {
		struct cgroup *found =
			cgroup_find(workloads, cgroup_key(hierarchy, cgroup[hierarchy]));

		if (!found)
			continue;
		cgroup_touch(workloads, found);
		cgroup_complete(workloads, found);
		if (cgroup_rank(found) > best) {
			best = cgroup_rank(found);
			*workload = found->workload;
		}
	}
	return best > 0;
}
