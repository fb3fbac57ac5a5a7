#include "selftest/selftest.h"

#include <signal.h>
#include <sys/prctl.h>

#include "os/child.h"
#include "os/privilege.h"

#define GIVE_UP_US (60 * UINT64_C(1000000))

/* The client writes this to memory that it shares with the tracer. */
struct outcome {
	int error;
	struct measurement measurements[VARIANT_COUNT];
};

struct witness {
	struct sink sink;
	struct selftest *test;
	struct outcome *outcome;
	struct child client;
};

static __attribute__((noreturn)) void client_main(struct witness *witness)
{
	int error = loopback_enter();

	privilege_drop((struct privilege_needs){ 0 });
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (child_await(&witness->client))
		witness->outcome->error = error
						  ?: exchange_play(witness->outcome->measurements,
								   witness->test->count);
	_exit(0);
}

/* Records lag behind the exchange, so only the port says which variant one belongs to. */
static void witness_count(struct witness *witness, const struct record *record)
{
	const struct stall *stall = &record->stall;
	uint16_t port = connection_service(&stall->connection)->port;

	for (size_t variant = 0; variant < witness->test->count; variant++) {
		struct showing *showing = &witness->test->showings[variant];

		if (port != witness->outcome->measurements[variant].port)
			continue;
		showing->stalls++;
		showing->stalled_us += stall->held_us;
		showing->timer_stalls +=
			stall->cause == CAUSE_DELAYED_ACK && stall->evidence == EVIDENCE_OBSERVED;
		if (variant == VARIANT_TWO_WRITES)
			findings_add(witness->test->findings, record);
	}
}

static void witness_put(struct sink *sink, const struct record *record)
{
	struct witness *witness = container_of(sink, struct witness, sink);

	if (record->type == RECORD_START)
		child_release(&witness->client);
	else if (record->type == RECORD_STALL)
		witness_count(witness, record);
	else if (record->type == RECORD_SUMMARY)
		witness->test->traced_us = record->summary.duration_us;
}

static bool witness_trace(struct witness *witness, struct session_config config)
{
	struct session *session;

	config.probe.scope = (struct scope){ .pids = { witness->client.pid }, .pid_count = 1 };
	config.probe.min_us = EXCHANGE_STALL_US;
	config.stop.duration_us = GIVE_UP_US;
	session = session_open(&config);
	if (!session)
		return false;
	witness->test->backend = probe_backend(session_probe(session));
	session_run(session, &witness->sink);
	session_close(session);
	return true;
}

static void error_report(int error)
{
	if (error == -EINTR)
		log_error("stopped before the built-in exchange had finished");
	else if (error == -ENETDOWN)
		log_error("the loopback interface is down; run `ip link set lo up`");
	else
		log_error("the built-in exchange on 127.0.0.1 failed: %s; check the firewall and "
			  "this user's limits",
			  strerror(-error));
}

bool selftest_run(struct selftest *test, const struct session_config *config, size_t count)
{
	struct witness witness = { .sink.put = witness_put,
				   .test = test,
				   .outcome = xshare(sizeof(*witness.outcome)) };
	bool traced;

	*test = (struct selftest){ .count = count, .findings = findings_new() };
	witness.outcome->error = -EINTR;
	/* Before the probes load, so that the client holds none of their descriptors. */
	if (!child_fork(&witness.client))
		return false;
	if (!witness.client.pid)
		client_main(&witness);
	traced = witness_trace(&witness, *config);
	/* Still our child, whether it has exited or not. */
	kill(witness.client.pid, SIGKILL);
	child_finish(&witness.client);
	for (size_t variant = 0; variant < count; variant++)
		test->showings[variant].client = witness.outcome->measurements[variant];
	if (traced && witness.outcome->error)
		error_report(witness.outcome->error);
	return traced && !witness.outcome->error;
}

void selftest_free(struct selftest *test)
{
	findings_free(test->findings);
}

bool selftest_passed(const struct selftest *test, char problem[SELFTEST_PROBLEM_SIZE])
{
	const struct showing *first = &test->showings[VARIANT_TWO_WRITES];
	const char *backend = backend_names[test->backend];

	for (const struct showing *showing = first; showing < first + test->count; showing++) {
		bool missed = showing->stalls < showing->client.held_rounds;

		if (!missed && showing->stalls <= showing->client.slow_rounds)
			continue;
		snprintf(problem, SELFTEST_PROBLEM_SIZE,
			 "the client measured %u stalls but the %s probes reported %u; don't trust "
			 "them on this kernel, and try another --backend",
			 missed ? showing->client.held_rounds : showing->client.slow_rounds,
			 backend, showing->stalls);
		return false;
	}
	if (!first->stalls)
		snprintf(problem, SELFTEST_PROBLEM_SIZE,
			 "the two-write exchange did not stall, so the probes are untested; check "
			 "for a route with quickack, or a raised net.ipv4.tcp_pingpong_thresh");
	else if (!first->timer_stalls)
		snprintf(problem, SELFTEST_PROBLEM_SIZE,
			 "the %s probes saw the stalls but not the delayed-ACK timer behind them; "
			 "try another --backend",
			 backend);
	return first->timer_stalls > 0;
}
