/* One back end's BPF object, in the same shape whichever skeleton it came from. */
#pragma once

#include <bpf/libbpf.h>

#include "live/probe/config.h"

#define MOST_HOOKS 32

/* clang-format off */
#define SHARED_MAPS(X) \
	X(events) X(counters) X(bss) X(sockets) X(states) X(free_indexes) X(expiries) X(claims) \
	X(targets) X(unclaimed) X(cgroups_named) X(notes) X(presences) X(notebooks) X(samples) \
	X(runtimes) X(meters) X(offered) X(offers) X(known_streams) X(servings) X(waits) \
	X(unclaimed_waits) X(listeners) X(readers)
/* clang-format on */
#define MAP_MEMBER(name) struct bpf_map *name;

/* The runs that the kernel skipped, on whatever socket. */
struct skips {
	uint64_t hiding, others; /* the first can hide a stall whole */
};

/* A program that this run has loaded, to be attached. */
struct attachment {
	const struct hook *hook;
	struct bpf_program *program;
	struct bpf_link *link;
	bool is_on_demand;
};

struct object {
	const struct probe_config *config;
	struct np_config settings;
	enum backend backend;

	void *skeleton_holder;
	struct bpf_object_skeleton *skeleton;
	struct bpf_program *flush, *settle, *is_open, *indexes; /* run, and never attached */
	struct {
		SHARED_MAPS(MAP_MEMBER)
	} maps;
	volatile struct np_shared *shared; /* mapped to the same address once it is loaded */

	struct attachment attachments[MOST_HOOKS]; /* in the order of attaching */
	size_t attachment_count;
	struct skips missed_by_links; /* those that have been detached */
	char missing[PROBE_PROBLEM_SIZE];
};

/* Opens the back end's skeleton and sizes its maps. Returns 0 or a negative errno. */
int object_open(struct object *object);
void object_close(struct object *object);

/* Runs one of the programs that are never attached, and returns its result or an error. */
int object_run(const struct bpf_program *program, uint64_t first, uint64_t second);

/* Loads one back end's object, and attaches nothing; or says why the kernel would not. */
bool object_load(struct object *object, char problem[PROBE_PROBLEM_SIZE]);

/* Turns the paths and names of a scope into the numbers that the kernel side compares. */
bool scope_resolve(const struct scope *scope, struct np_config *settings,
		   char problem[PROBE_PROBLEM_SIZE]);

/* Marks the processes of -p and the descendants that they have now. The kernel marks later ones. */
bool targets_mark(const struct scope *scope, int map_fd, char problem[PROBE_PROBLEM_SIZE]);

/* Which programs the features need, and when they are attached. */
void programs_select(struct object *object);
bool programs_attach(struct object *object, char problem[PROBE_PROBLEM_SIZE]);
void programs_detach(struct object *object);

/* Those that wait: for a spell, or else for TCP_QUICKACK. Returns false if it failed. */
bool programs_switch(struct object *object, bool of_spells, bool on);

struct skips programs_missed(const struct object *object);
