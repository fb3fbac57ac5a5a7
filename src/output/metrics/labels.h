/* Label sets, as they stand between the braces of Prometheus's text format. */
#pragma once

#include "record/model.h"

/* Holds every label at its longest, with each byte spelled out. */
#define LABELS_SIZE 6144

struct labels {
	size_t length;
	char text[LABELS_SIZE];
};

/* Escapes the value. An empty one adds nothing, since Prometheus reads that the same way. */
void labels_add(struct labels *labels, const char *name, const char *value);

/* Adds who stalled and against what service: never a PID or an ephemeral port. */
void labels_add_source(struct labels *labels, const struct process *process,
		       const struct connection *connection, bool peer);
