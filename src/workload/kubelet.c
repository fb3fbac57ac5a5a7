
#include "workload/workload.h"

#define SHORT_ID_LEN 12

#define SET_NAME(field, text) text_from_bytes(text, NAME_MAX, field, sizeof(field))

/* Takes a name of three fields and returns true if it is the one that is wanted. */
typedef bool match_fn(char *const fields[3], const char *wanted, struct workload *workload);

/* NAMESPACE_POD_UID */
static bool match_pod(char *const fields[3], const char *uid, struct workload *workload)
{
	if (strcmp(fields[2], uid) != 0)
		return false;
	SET_NAME(workload->namespace, fields[0]);
	SET_NAME(workload->pod, fields[1]);
	return true;
}

/* POD_NAMESPACE_CONTAINER-ID.log, where the kubelet cuts the ID short to fit NAME_MAX. */
static bool match_container(char *const fields[3], const char *id, struct workload *workload)
{
	char *dash = strrchr(fields[2], '-');
	size_t length = dash ? strcspn(dash + 1, ".") : 0;

	if (length < SHORT_ID_LEN || strncmp(dash + 1, id, length) != 0)
		return false;
	*dash = '\0';
	SET_NAME(workload->pod, fields[0]);
	SET_NAME(workload->namespace, fields[1]);
	SET_NAME(workload->container, fields[2]);
	return true;
}

/* Kubernetes allows no underscore in any of these names. */
static bool split_name(char *name, char *fields[3])
{
	fields[0] = strsep(&name, "_");
	fields[1] = strsep(&name, "_");
	fields[2] = name;
	return name != NULL;
}

static bool search_folder(const char *log_folder, const char *child, match_fn *match,
			  const char *wanted, struct workload *workload)
{
	AUTO_DIR *folder = opendir(FORMAT("%s/%s", log_folder, child));
	char *fields[3];

	for (struct dirent *entry; folder && (entry = readdir(folder));)
		if (split_name(entry->d_name, fields) && match(fields, wanted, workload))
			return true;
	return false;
}

void workload_ask_kubelet(const char *log_folder, const char *pod_uid, struct workload *workload)
{
	if (workload->container_id[0] && search_folder(log_folder, "containers", match_container,
						       workload->container_id, workload))
		return;
	/* The pod's folder is there before any container starts; a container's link, just after. */
	if (!workload->pod[0])
		search_folder(log_folder, "pods", match_pod, pod_uid, workload);
}
