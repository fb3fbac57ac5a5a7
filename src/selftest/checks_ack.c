#include "timing.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "selftest/checklist.h"

#define MAX_ROUTES 100000 /* a router's full table would take seconds */

struct routes {
	unsigned int seen;
	unsigned int quickack;
	unsigned int short_rto;
};

/* Negative if this kernel has no such setting. */
static long tcp_setting(const char *name)
{
	const char *text = SETTING(FORMAT("/proc/sys/net/ipv4/%s", name));

	return *text ? strtol(text, NULL, 10) : -1;
}

/* The coarse clock advances once a tick, and a timer fires up to one tick late. */
static void check_tick(void)
{
	struct timespec tick;
	double tick_ms;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	tick_ms = (double)tick.tv_nsec / 1e6;
	checklist_print(GRADE_OK, "Timer tick",
			"%.3g ms (HZ=%.0f): a delayed ACK takes %ld to %.0f ms", tick_ms,
			1000 / tick_ms, DELACK_US / MS, (double)DELACK_US / MS + tick_ms);
}

static void check_pingpong(void)
{
	long threshold = tcp_setting("tcp_pingpong_thresh");

	if (threshold > 1)
		checklist_print(GRADE_NOTE, "Ping-pong",
				"net.ipv4.tcp_pingpong_thresh is %ld: ACKs are delayed only after "
				"that many prompt replies, so stalls come and go. Trace for "
				"longer; the default is 1.",
				threshold);
	else
		checklist_print(GRADE_OK, "Ping-pong", "%s",
				threshold < 0
					? "this kernel has no tcp_pingpong_thresh to set"
					: "ACKs are delayed after one prompt reply (the default)");
}

static void check_minimum_rto(void)
{
	long rto_us = tcp_setting("tcp_rto_min_us");

	if (rto_us > 0 && rto_us <= DELACK_US)
		checklist_print(GRADE_NOTE, "Minimum RTO",
				"net.ipv4.tcp_rto_min_us is %ld, which caps the ACK delay too. "
				"Lower --min to see the shorter stalls.",
				rto_us);
}

static void check_autocorking(void)
{
	long on = tcp_setting("tcp_autocorking");

	if (on >= 0)
		checklist_print(GRADE_OK, "Autocorking", "%s",
				on ? "on (the default); it holds writes even with TCP_NODELAY"
				   : "off");
}

static void routes_add_metrics(struct routes *routes, const struct rtattr *metrics)
{
	int left = (int)RTA_PAYLOAD(metrics);

	for (struct rtattr *metric = RTA_DATA(metrics); RTA_OK(metric, left);
	     metric = RTA_NEXT(metric, left)) {
		const uint32_t *value = RTA_DATA(metric);

		if (metric->rta_type == RTAX_QUICKACK)
			routes->quickack += *value != 0;
		if (metric->rta_type == RTAX_RTO_MIN)
			routes->short_rto += *value <= DELACK_US / MS;
	}
}

static void routes_add(struct routes *routes, const struct nlmsghdr *message)
{
	int left = (int)RTM_PAYLOAD(message);

	routes->seen++;
	for (struct rtattr *attribute = RTM_RTA(NLMSG_DATA(message)); RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left))
		if (attribute->rta_type == RTA_METRICS)
			routes_add_metrics(routes, attribute);
}

static bool routes_receive(struct routes *routes, int fd)
{
	_Alignas(struct nlmsghdr) char buffer[32768];

	while (routes->seen < MAX_ROUTES) {
		ssize_t left = recv(fd, buffer, sizeof(buffer), 0);

		if (left <= 0)
			return false;
		for (struct nlmsghdr *message = (struct nlmsghdr *)buffer; NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			if (message->nlmsg_type != RTM_NEWROUTE)
				return message->nlmsg_type == NLMSG_DONE;
			routes_add(routes, message);
		}
	}
	return true;
}

static bool routes_read(struct routes *routes)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg any_route;
	} request = { .header = { .nlmsg_len = sizeof(request),
				  .nlmsg_type = RTM_GETROUTE,
				  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP } };
	AUTO_FD fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	return send(fd, &request, sizeof(request), 0) > 0 && routes_receive(routes, fd);
}

static void check_routes(void)
{
	struct routes routes = { 0 };

	if (!routes_read(&routes))
		checklist_print(GRADE_NOTE, "Routes",
				"Can't list them. Look for quickack in `ip route show table all`.");
	else if (routes.quickack || routes.short_rto)
		checklist_print(GRADE_NOTE, "Routes",
				"%u with quickack, %u with a short rto_min. This host delays ACKs "
				"less or not at all on those, which can hide a program's stalls. "
				"See `ip route show table all`.",
				routes.quickack, routes.short_rto);
	else
		checklist_print(GRADE_OK, "Routes", "none of %s%u sets quickack or a short rto_min",
				routes.seen < MAX_ROUTES ? "" : "the first ", routes.seen);
}

void checks_ack_settings(void)
{
	check_tick();
	check_pingpong();
	check_minimum_rto();
	check_autocorking();
	check_routes();
}
