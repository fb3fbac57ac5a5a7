#include "selftest/selftest.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/privilege.h"
#include "selftest/loopback.h"
#include "util/util.h"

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
	pid_t client;
	int gate; /* the client starts when it can read from this pipe */
};

static void client_main(struct outcome *outcome, size_t count, int gate)
{
	int error = loopback_enter();
	char go;

	privilege_drop((struct privilege_needs){ 0 });
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(gate, &go, 1) == 1)
		outcome->error = error ? error : exchange_play(outcome->measurements, count);
	_exit(0);
}

/* Before the probes load, so that the client holds none of their descriptors. */
static int witness_start_client(struct witness *witness)
{
	int ends[2], error;

	if (pipe(ends))
		return -errno;
	witness->client = fork();
	if (witness->client == 0) {
		close(ends[1]);
		client_main(witness->outcome, witness->test->count, ends[0]);
	}
	error = witness->client < 0 ? -errno : 0;
	close(ends[0]);
	if (error)
		close(ends[1]);
	witness->gate = ends[1];
	return error;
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

	if (record->type == RECORD_START && write(witness->gate, "", 1) != 1)
		witness->outcome->error = -errno;
	else if (record->type == RECORD_STALL)
		witness_count(witness, record);
	else if (record->type == RECORD_SUMMARY)
		witness->test->traced_us = record->summary.duration_us;
}

static bool witness_trace(struct witness *witness, struct session_config config)
{
	struct session *session;

	config.probe.scope = (struct scope){ .pids = { witness->client }, .pid_count = 1 };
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

static bool witness_run(struct witness *witness, const struct session_config *config)
{
	int error = witness_start_client(witness);
	bool traced = !error && witness_trace(witness, *config);

	if (!error) {
		close(witness->gate);
		/* Still our child, whether it has exited or not. */
		kill(witness->client, SIGKILL);
		waitpid(witness->client, NULL, 0);
		error = traced ? witness->outcome->error : 0;
	}
	for (size_t variant = 0; variant < witness->test->count; variant++)
		witness->test->showings[variant].client = witness->outcome->measurements[variant];
	if (error)
		error_report(error);
	return traced && !error;
}

bool selftest_run(struct selftest *test, const struct session_config *config, size_t count)
{
	struct witness witness = { .sink = { .put = witness_put }, .test = test };
	bool finished;

	*test = (struct selftest){ .count = count, .findings = findings_new() };
	witness.outcome = mmap(NULL, sizeof(*witness.outcome), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (witness.outcome == MAP_FAILED) {
		error_report(-errno);
		return false;
	}
	witness.outcome->error = -EINTR;
	finished = witness_run(&witness, config);
	munmap(witness.outcome, sizeof(*witness.outcome));
	return finished;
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
