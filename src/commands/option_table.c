#include "commands/option_table.h"

#include "fix/rule.h"
#include "serve/listener.h"

#define MOST_SERIES 100000
#define SETTER(kind) static void set_##kind(const char *name, char *value, void *member)

#pragma GCC diagnostic ignored "-Wunused-parameter"

SETTER(flag)
{
	*(bool *)member = true;
}

SETTER(text)
{
	*(const char **)member = value;
}

/* Taking the last of two would quietly watch less than was asked for. */
static void require_once(const char *option, const char *value, bool given)
{
	if (given)
		usage_fail("%s can be given only once; run one nagleprobe for each", option);
	if (!*value)
		usage_fail("%s was given an empty value", option);
}

SETTER(once)
{
	require_once(name, value, *(const char **)member);
	*(const char **)member = value;
}

SETTER(pids)
{
	value_pids(member, value);
}

static void list_add(const char *name, char *list, struct np_selection *selection,
		     const char *(*add)(struct np_selection *, const char *))
{
	for (const char *item; (item = strsep(&list, ","));) {
		const char *expected = add(selection, item);

		if (expected)
			usage_fail("%s '%s' is not %s", name, item, expected);
	}
}

SETTER(ports)
{
	list_add(name, value, member, selection_add_port);
}

SETTER(comms)
{
	list_add(name, value, member, selection_add_comm);
}

SETTER(peers)
{
	list_add(name, value, member, selection_add_peer);
}

SETTER(time)
{
	*(uint64_t *)member = value_time_us(name, value);
}

SETTER(duration)
{
	set_time(name, value, member);
	if (!*(uint64_t *)member)
		usage_fail("--duration '%s' is no time at all; leave it out to trace until Ctrl-C",
			   value);
}

SETTER(expire)
{
	set_time(name, value, member);
	if (*(uint64_t *)member < 1000000)
		usage_fail("--expire: '%s' would drop series before a scrape saw them; give 1s or "
			   "more",
			   value);
}

SETTER(buffer)
{
	*(uint32_t *)member = value_buffer(value);
}

SETTER(sockets)
{
	*(uint32_t *)member = value_number(name, value, 1, 1 << 22);
}

SETTER(series)
{
	*(size_t *)member = value_number(name, value, METRICS_MIN_SERIES, MOST_SERIES);
}

SETTER(listen)
{
	if (!address_parse(value, member))
		usage_fail("--listen: '%s' is not an IP address and a port, such as "
			   "127.0.0.1:9940, [::1]:9940 or :9940",
			   value);
}

SETTER(detail)
{
	if (strcmp(value, "auto") != 0 && strcmp(value, "always") != 0)
		usage_fail("--detail '%s' is unknown; use auto or always", value);
	*(enum detail *)member = strcmp(value, "auto") ? DETAIL_ALWAYS : DETAIL_AUTO;
}

SETTER(gate)
{
	if (value && strcmp(value, "all") != 0)
		usage_fail("--fail-on-stall='%s' is unknown; use all, or no value", value);
	*(enum gate_reach *)member = value ? GATE_ALL : GATE_NAMED;
}

SETTER(role)
{
	*(uint32_t *)member = rule_role_parse(value);
	if (!*(uint32_t *)member)
		usage_fail("--role '%s' is unknown; use client or server", value);
}

SETTER(backend)
{
	enum backend *backend = member;

	for (*backend = BACKEND_AUTO; *backend < BACKEND_COUNT; (*backend)++)
		if (!strcmp(value, backend_names[*backend]))
			return;
	usage_fail("--backend '%s' is unknown; use auto, fentry, kprobe or tracepoint", value);
}

#define SETS(kind, member) .set = set_##kind, .offset = offsetof(struct arguments, member)
#define PROBE session.probe

const struct option_entry option_table[] = {
	{ TRACE | TOP | REPORT | TRIAL, .help = "Output:" },
	{ TRACE | TOP | REPORT, "--explain", 0, NULL,
	  "Show findings in full, with ACK modes and a timeline", SETS(flag, PROBE.explain) },
	{ TRACE | TOP | REPORT | TRIAL, "--stack", 0, NULL,
	  "Show whole stacks, and look for the line of code under any scope", SETS(flag, stacks) },
	{ TRACE | TOP | TRIAL, "--no-stack", 0, NULL, "Don't look for the line of code",
	  SETS(flag, no_stack) },
	{ REPORT, "--stalls", 0, NULL, "Also print a line for each stall", SETS(flag, lines) },
	{ TRACE | REPORT | TRIAL, "--json", 0, NULL,
	  "Write JSON Lines, which 'nagleprobe report' reads", SETS(flag, json) },
	{ TRACE | REPORT, "--quiet", 'q', NULL, "Print only the findings and the summary",
	  SETS(flag, quiet) },
	{ TRACE | REPORT, "--html", 0, "FILE", "Also write a self-contained page to FILE",
	  SETS(text, html) },
	{ TRACE | REPORT | TRIAL, "--output", 'o', "FILE",
	  "Write to FILE instead of standard output", SETS(text, output) },
	{ TRACE | REPORT, "--fail-on-stall", 0, "all",
	  "Exit with 3 on a stall that was not harmless; with =all, also down a chain of calls",
	  SETS(gate, fail_on_stall), .is_optional = true },
	{ TRACE | REPORT, "--baseline", 0, "RECORDING",
	  "Mark each finding new, known or gone; --fail-on-stall then fails only on new ones",
	  SETS(once, baseline) },
	{ TRACE | REPORT, "--save-baseline", 0, "FILE", "Also write a baseline to commit",
	  SETS(once, saved_baseline) },

	{ TRIAL, .help = "The trial:" },
	{ TRIAL, "--duration", 'd', "TIME",
	  "Measure this long without the option, and as long with it (default 5s)",
	  SETS(duration, session.stop.duration_us) },
	{ TRY, "--keep", 0, NULL, "Leave TCP_NODELAY set, until the sockets close",
	  SETS(flag, keep) },

	{ FIX, "--dry-run", 0, NULL, "Say what would be done, and change nothing",
	  SETS(flag, dry_run) },

	{ FIX, .help = "Rules, without a trial:" },
	{ FIX, "--add", 0, NULL,
	  "Make a rule of --port, and of --comm and --peer if they are given", SETS(flag, add) },
	{ FIX, "--role", 0, "client|server",
	  "With --add: only the connections that the program makes, or that it accepts",
	  SETS(role, roles) },
	{ FIX, "--in", 0, "PLACE",
	  "With --add: only in this unit, this container, or 'host', its own network",
	  SETS(once, in) },
	{ FIX, "--list", 0, NULL, "Show each rule, and whether it is in force", SETS(flag, list) },
	{ FIX, "--undo", 0, "ID|all", "Remove a rule", SETS(once, undo) },
	{ FIX, "--restore", 0, NULL, "Put the saved rules in force, as is done at boot",
	  SETS(flag, restore) },

	{ SERVE, .help = "Serving:" },
	{ SERVE, "--listen", 0, "ADDR:PORT",
	  "Listen here (default 127.0.0.1:9940); :PORT is every address", SETS(listen, listen),
	  "127.0.0.1:9940" },
	{ SERVE, "--detail", 0, "auto|always",
	  "Watch writes only for a while after a stall (the default without -o), or always",
	  SETS(detail, PROBE.detail) },
	{ SERVE, "--linger", 0, "TIME", "How long auto watches writes (default 1m)",
	  SETS(duration, PROBE.linger_us), "1m" },
	{ SERVE, "--max-series", 0, "N",
	  "Keep this many label sets, and count the rest as overflow (default 1000)",
	  SETS(series, metrics.max_series), "1000" },
	{ SERVE, "--expire", 0, "TIME",
	  "Drop a label set after this long without a stall (default 1h)",
	  SETS(expire, metrics.expire_us), "1h" },
	{ SERVE, "--label-peer", 0, NULL, "Also label by the peer's address",
	  SETS(flag, metrics.label_peer) },
	{ SERVE, "--output", 'o', "FILE",
	  "Append JSON records to FILE, and open it again on SIGHUP", SETS(text, output) },

	{ REPORT, .help = "What to cover:" },
	{ REPORT, "--min", 0, "TIME", "Only stalls that lasted TIME or longer",
	  SETS(time, filter.min_us) },
	{ REPORT, "--comm", 0, "NAME[*],...", "Only connections with these processes at either end",
	  SETS(comms, filter.selects) },
	{ REPORT, "--port", 0, "N,...", "Only connections with these ports at either end",
	  SETS(ports, filter.selects) },
	{ REPORT, "--peer", 0, "ADDR[/BITS],...", "Only connections to these addresses",
	  SETS(peers, filter.selects) },

	{ TRIAL, .help = "Scope (one is needed; different kinds narrow each other):" },
	{ LIVE & ~TRIAL,
	  .help = "Scope (the whole host by default; different kinds narrow each other):" },
	{ LIVE, "--pid", 'p', "PROCESS,...",
	  "A PID, name, unit, :PORT or container id: its processes, and what they call on this "
	  "host",
	  SETS(pids, PROBE.scope) },
	{ LIVE, "--comm", 0, "NAME[*],...", "Processes or threads with these names",
	  SETS(comms, PROBE.scope.selects) },
	{ LIVE, "--cgroup", 0, "PATH", "Processes in this cgroup or below it",
	  SETS(once, PROBE.scope.cgroup) },
	{ LIVE, "--netns", 0, "PATH", "Sockets in this network namespace",
	  SETS(once, PROBE.scope.netns) },
	{ LIVE, "--port", 0, "N,...", "Connections with these ports at either end",
	  SETS(ports, PROBE.scope.selects) },
	{ LIVE, "--peer", 0, "ADDR[/BITS],...", "Connections to these addresses",
	  SETS(peers, PROBE.scope.selects) },

	{ LIVE, .help = "Limits:" },
	{ LIVE, "--min", 0, "TIME",
	  "The shortest hold that is a stall (default 5ms). Times take us, ms, s, m or h",
	  SETS(time, PROBE.min_us), "5ms" },
	{ LIVE & ~TRIAL, "--duration", 'd', "TIME", "Stop after this long",
	  SETS(duration, session.stop.duration_us) },
	{ LIVE, "--buffer", 0, "SIZE", "Room for events on their way from the kernel (default 4M)",
	  SETS(buffer, PROBE.buffer_bytes), "4M" },
	{ LIVE, "--max-sockets", 0, "N",
	  "Sockets followed at once (default 32768; 2048 under serve --detail auto)",
	  SETS(sockets, PROBE.max_sockets) },

	{ LIVE | SELFTEST, .help = "Kernel:" },
	{ LIVE | SELFTEST, "--backend", 0, "NAME",
	  "auto (default), fentry, kprobe or tracepoint. A named one never falls back",
	  SETS(backend, PROBE.backend) },
	{ LIVE | SELFTEST, "--btf", 0, "FILE",
	  "Type information for a kernel that has none built in", SETS(text, PROBE.btf_path) },
	{},
};
