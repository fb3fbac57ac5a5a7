/* Finds pod, namespace and container names in the names of the kubelet's log files. */
#pragma once

#include "record/model.h"

/* Adds what it finds under `log_folder` to `workload`. Lists two folders, and opens no log. */
void workload_ask_kubelet(const char *log_folder, const char *pod_uid, struct workload *workload);
