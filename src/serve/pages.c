#include "serve/pages.h"

#include <event2/buffer.h>
#include <malloc.h>
#include <sys/utsname.h>

#include "output/metrics/labels.h"
#include "output/metrics/page.h"
#include "version.h"

#define PLAIN "text/plain; charset=utf-8"

struct text_body {
	struct body body;
	char *text;
	size_t size, sent;
};

struct metrics_body {
	struct body body;
	const struct pages *pages;
	struct metrics_page page;
};

static void print_build(struct evbuffer *out, enum backend backend)
{
	struct utsname system = { 0 };
	struct labels labels = {};

	uname(&system);
	labels_add(&labels, "version", NAGLEPROBE_VERSION);
	labels_add(&labels, "backend", backend_names[backend]);
	labels_add(&labels, "kernel", system.release);
	metrics_print_header(out, "nagleprobe_build_info", "gauge",
			     "The agent's version, and the back end and kernel that it runs on.");
	evbuffer_add_printf(out, "nagleprobe_build_info{%s} 1\n", labels.text);
}

static void print_lost(struct evbuffer *out, const char *reason, uint64_t count)
{
	evbuffer_add_printf(out, "nagleprobe_lost_events_total{reason=\"%s\"} %" PRIu64 "\n",
			    reason, count);
}

static void print_probe(struct evbuffer *out, const struct probe_health *health)
{
	metrics_print_header(out, "nagleprobe_lost_events_total", "counter",
			     "Events that were missed. While this rises, stall counts may be low.");
	print_lost(out, "buffer_full", health->lost_buffer);
	print_lost(out, "table_full", health->lost_table);
	print_lost(out, "probe_skipped", health->all_skipped);
	print_lost(out, "hold_abandoned", health->abandoned);
	metrics_print_single(
		out, "nagleprobe_detail_seconds_total", "counter",
		"Time with the hooks on writes attached. Its rate is their share of the time.",
		(double)health->detail_ns / 1e9);
	metrics_print_single(out, "nagleprobe_detail_ratio", "gauge",
			     "That share since the agent started.",
			     (double)health->detail_ns / (double)health->attached_ns);
	metrics_print_single(out, "nagleprobe_sockets", "gauge", "Sockets in the kernel's table.",
			     (double)health->sockets);
	metrics_print_single(out, "nagleprobe_sockets_limit", "gauge",
			     "The value of --max-sockets.", (double)health->max_sockets);
}

static void print_agent(struct evbuffer *out, const struct pages *pages)
{
	const char *resident = strchr(SETTING("/proc/self/statm"), ' ');
	struct probe_health health;

	probe_health(session_probe(pages->session), &health);
	print_build(out, probe_backend(session_probe(pages->session)));
	print_probe(out, &health);
	if (pages->log)
		metrics_print_single(out, "nagleprobe_dropped_records_total", "counter",
				     "Records that could not be written to the -o file.",
				     (double)record_log_dropped(pages->log));
	metrics_print_single(out, "process_start_time_seconds", "gauge",
			     "Start time of the process since unix epoch in seconds.",
			     (double)pages->started_ns / 1e9);
	metrics_print_single(out, "process_cpu_seconds_total", "counter",
			     "Total user and system CPU time spent in seconds.",
			     (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
	if (resident)
		metrics_print_single(out, "process_resident_memory_bytes", "gauge",
				     "Resident memory size in bytes.",
				     strtod(resident, NULL) * getpagesize());
}

static bool read_metrics(struct body *body, struct evbuffer *out, size_t size)
{
	struct metrics_body *reply = container_of(body, struct metrics_body, body);

	if (!reply->page.metrics) {
		print_agent(out, reply->pages);
		metrics_page_begin(&reply->page, reply->pages->metrics, out);
	}
	return metrics_page_continue(&reply->page, out, size);
}

static bool read_text(struct body *body, struct evbuffer *out, size_t size)
{
	struct text_body *reply = container_of(body, struct text_body, body);

	size = MIN(size, reply->size - reply->sent);
	evbuffer_add(out, reply->text + reply->sent, size);
	reply->sent += size;
	return reply->sent < reply->size;
}

/* Each kind of body has its `struct body` first. */
static void free_body(struct body *body)
{
	free(body);
}

static void free_text(struct body *body)
{
	free(container_of(body, struct text_body, body)->text);
	free(body);
}

/* Takes over the text. */
static struct body *text_body_new(const char *type, char *text)
{
	struct text_body reply = { { type, read_text, free_text }, text, strlen(text), 0 };

	return xcopy(&reply, sizeof(reply));
}

static struct body *findings_body_new(const struct pages *pages)
{
	struct probe_health health;
	char *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	probe_health(session_probe(pages->session), &health);
	digest_write(pages->digest, probe_health_lost(&health), out);
	fclose(out);
	malloc_trim(0);
	return text_body_new("application/x-ndjson", text);
}

static struct body *metrics_body_new(const struct pages *pages)
{
	struct metrics_body reply = { .body = { METRICS_CONTENT_TYPE, read_metrics, free_body },
				      .pages = pages };

	return xcopy(&reply, sizeof(reply));
}

struct body *pages_find(void *context, const char *path)
{
	if (!strcmp(path, "/metrics"))
		return metrics_body_new(context);
	if (!strcmp(path, "/findings"))
		return findings_body_new(context);
	/* Answered by the loop that drains the probes, and only once they are live. */
	if (!strcmp(path, "/healthz"))
		return text_body_new(PLAIN, xstrdup("ok\n"));
	if (!strcmp(path, "/"))
		return text_body_new(
			PLAIN, xstrdup("nagleprobe serves /metrics, /findings and /healthz\n"));
	return NULL;
}
