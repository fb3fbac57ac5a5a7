#include "workload/workload.h"

#define HEX "0123456789abcdef"
#define STATIC_POD_UID_LEN 32 /* a hash of the manifest, where other pods have a UUID */

static bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length > suffix_length && !strcmp(text + length - suffix_length, suffix);
}

/*
 * cgroupfs driver: ID, crio-ID, libpod-ID, libpod-payload-ID.
 * systemd driver: docker-ID.scope, cri-containerd-ID.scope, crio-ID.scope, libpod-ID.scope.
 * A runtime on cgroupfs under a kubelet on systemd: SLICE:cri-containerd:ID.
 */
static const char *find_container_id(const char *name)
{
	size_t end = strlen(name) - (ends_with(name, ".scope") ? strlen(".scope") : 0);
	const char *id;

	/* conmon watches a container from outside it. */
	if (end < CONTAINER_ID_LEN || strstr(name, "-conmon-"))
		return NULL;
	id = name + end - CONTAINER_ID_LEN;
	if (strspn(id, HEX) != CONTAINER_ID_LEN || (id > name && id[-1] != '-' && id[-1] != ':'))
		return NULL;
	return id;
}

/* podUID, or kubepods-burstable-podUID.slice with underscores for the UID's dashes. */
static bool find_pod_uid(const char *name, char pod_uid[POD_UID_SIZE])
{
	const char *uid = strstr(name, "-pod");
	size_t length;

	if (!strncmp(name, "pod", strlen("pod")))
		uid = name + strlen("pod");
	else if (uid && strstr(name, "kubepods"))
		uid += strlen("-pod");
	else
		return false;
	length = strspn(uid, HEX "-_");
	if (length < STATIC_POD_UID_LEN || length >= POD_UID_SIZE)
		return false;
	memcpy(pod_uid, uid, length);
	pod_uid[length] = '\0';
	for (char *dash = pod_uid; (dash = strchr(dash, '_'));)
		*dash = '-';
	return true;
}

static void take_container(const char *name, const char *id, struct workload *workload)
{
	snprintf(workload->container_id, sizeof(workload->container_id), "%.*s", CONTAINER_ID_LEN,
		 id);
	/* A service owns a container that sits directly in it, but not one with its own scope. */
	if (ends_with(name, ".scope") || strchr(name, ':'))
		workload->unit[0] = '\0';
}

static void take_unit(const char *name, struct workload *workload)
{
	/* systemd puts an underscore before a name that could clash with a controller's file. */
	if (ends_with(name, ".service") || ends_with(name, ".socket") || ends_with(name, ".scope"))
		text_from_bytes(name + (name[0] == '_'), NP_CGROUP_NAME_LEN, workload->unit,
				sizeof(workload->unit));
}

/*
 * The innermost name wins, as a user's service does over user@1000.service, or a pod over the
 * container that plays its node. Units inside a container are not this host's, and whatever a pod's
 * container nests is still that container to the kubelet.
 */
void workload_parse_path(const struct np_cgroup_event *event, struct workload *workload,
			 char pod_uid[POD_UID_SIZE])
{
	size_t depth = event->depth < NP_CGROUP_DEPTH ? event->depth : NP_CGROUP_DEPTH;

	memset(workload, 0, sizeof(*workload));
	pod_uid[0] = '\0';
	while (depth--) {
		char name[NP_CGROUP_NAME_LEN + 1] = "";
		const char *id;

		memcpy(name, event->names[depth], NP_CGROUP_NAME_LEN);
		if (find_pod_uid(name, pod_uid))
			memset(workload, 0, sizeof(*workload));
		id = find_container_id(name);
		if (id && !(pod_uid[0] && workload->container_id[0]))
			take_container(name, id, workload);
		else if (!workload->container_id[0] && !pod_uid[0])
			take_unit(name, workload);
	}
}

void workload_of_process(int pid, struct workload *workload)
{
	AUTO_FILE *lines = fopen(FORMAT("/proc/%d/cgroup", pid), "re");
	char line[4096], pod_uid[POD_UID_SIZE];

	*workload = (struct workload){};
	while (lines && !*workload->container_id && fgets(line, sizeof(line), lines)) {
		struct np_cgroup_event path = {};
		struct workload found;

		line[strcspn(line, "\n")] = '\0';
		for (char *name; path.depth < NP_CGROUP_DEPTH && (name = strrchr(line, '/'));
		     *name = '\0')
			snprintf(path.names[path.depth++], NP_CGROUP_NAME_LEN, "%s", name + 1);
		workload_parse_path(&path, &found, pod_uid);
		if (*found.container_id || !*workload->unit)
			*workload = found;
	}
}
