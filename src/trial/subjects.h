/* What a trial measures and may change: each program with each service, and its connections. */
#pragma once

#include <uthash.h>

#include "findings/findings.h"
#include "findings/tally.h"
#include "trial/judge.h"

struct subject {
	uint64_t key;
	struct half halves[HALVES]; /* of the connections that stall, or are new and were changed */
	struct half clients[HALVES]; /* of a server: the other ends of those, where they are seen */
	struct trial trial;
	struct delay_sums *delays[2];
	uint64_t served[2];
	uint64_t served_key; /* of the subject that counts the requests that this one delays */
	int index;	     /* among those that are tried, or -1 */
	enum role role;
	bool is_mixed; /* it also had streams before the change, so a new connection may be one */
	bool clears;   /* the program turns TCP_NODELAY off once it is connected */
	bool many_ports;
	bool has_curable; /* one of its connections may be changed */
	bool is_on_host;  /* of a socket that was changed, as is the next */
	struct workload made_in;
	UT_hash_handle hh;
};

/* Zeroed, it is empty. */
struct subjects {
	struct subject *by_key;
	struct seen_socket *sockets;
	size_t waiting_turns;
	int64_t changed_us; /* when the second half began; 0 until then */
	int64_t ended_us;   /* 0 until the option is put back */
	int64_t again_us;   /* 0 until that is done */
	size_t tried_count;
	struct subject *tried[MOST_TRIALS];
};

void subjects_add_exchange(struct subjects *subjects, int64_t began_us,
			   const struct exchange *exchange);
void subjects_add_stall(struct subjects *subjects, int64_t began_us, const struct stall *stall);
void subjects_add_request(struct subjects *subjects, int64_t began_us,
			  const struct request *request);

/* Ends the first half: decides which of its connections may be changed. */
void subjects_settle(struct subjects *subjects);

/* NULL if there is no room for it. */
struct subject *subjects_find(struct subjects *subjects, const struct finding *finding);

/* Puts a finding on trial. Returns false if there is no room for another. */
bool subjects_try(struct subjects *subjects, const struct finding *finding);

/* The index of the trial that may change this socket, or -1. */
int subjects_choose(const struct subjects *subjects, const struct process *process,
		    const struct connection *connection);

/* Gives each trial its figures and its verdict. */
void subjects_judge(struct subjects *subjects, int64_t began_us, int64_t now_us);

void subjects_clear(struct subjects *subjects);
