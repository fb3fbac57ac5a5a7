#include "output/metrics/labels.h"

#include "record/names.h"
#include "workload/workload.h"

#define VALUE_SIZE 256

static void put(struct labels *labels, const char *text, size_t length)
{
	if (labels->length + length >= sizeof(labels->text))
		return;
	memcpy(labels->text + labels->length, text, length);
	labels->length += length;
	labels->text[labels->length] = '\0';
}

/* The format allows raw control characters, but people read this page with curl. */
static void put_line(struct labels *labels, const char *line)
{
	char safe[VALUE_SIZE];
	const char *rest = text_for_terminal(line, safe, sizeof(safe));

	for (;;) {
		size_t plain = strcspn(rest, "\\\"");

		put(labels, rest, plain);
		if (!rest[plain])
			return;
		put(labels, (char[]){ '\\', rest[plain] }, 2);
		rest += plain + 1;
	}
}

void labels_add(struct labels *labels, const char *name, const char *value)
{
	char copy[VALUE_SIZE], *rest = copy;

	if (!value || !value[0])
		return;
	if (labels->length)
		put(labels, ",", 1);
	put(labels, name, strlen(name));
	put(labels, "=\"", 2);
	text_from_bytes(value, sizeof(copy), copy, sizeof(copy));
	while (rest) {
		put_line(labels, strsep(&rest, "\n"));
		if (rest)
			put(labels, "\\n", 2);
	}
	put(labels, "\"", 1);
}

static void add_workload(struct labels *labels, const struct process *process)
{
	static const struct workload none;
	const struct workload *workload = process->workload ?: &none;
	struct workload_name name;

	workload_name(workload, &name);
	labels_add(labels, "workload", name.owner[0] ? name.owner : process->comm);
	labels_add(labels, "revision", name.revision);
	labels_add(labels, "unit", name.unit);
	labels_add(labels, "namespace", workload->namespace);
	labels_add(labels, "pod", workload->pod);
	labels_add(labels, "container", workload->container);
	labels_add(labels, "container_id", workload->container_id);
}

static void add_peer(struct labels *labels, const struct endpoint *remote)
{
	char text[ENDPOINT_SIZE];

	endpoint_format(remote, text);
	text[text[0] == '[' ? strcspn(text, "]") : strcspn(text, ":")] = '\0';
	labels_add(labels, "peer", text + (text[0] == '['));
}

void labels_add_source(struct labels *labels, const struct process *process,
		       const struct connection *connection, bool peer)
{
	labels_add(labels, "comm", process->comm);
	add_workload(labels, process);
	labels_add(labels, "role", role_names[connection->role]);
	labels_add(labels, "port", FORMAT("%u", connection_service(connection)->port));
	if (peer)
		add_peer(labels, &connection->remote);
}
