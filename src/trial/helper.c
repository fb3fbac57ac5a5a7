#include "trial/helper.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "live/probe/offers.h"
#include "os/child.h"
#include "os/foreign.h"
#include "os/procfs.h"

/* Not the tracer's, so that `pkill -9 nagleprobe` spares it. */
#define HELPER_NAME "np-restore"
#define SEARCHES 3 /* a socket can move between two processes while they are searched */

/* In memory that both processes share. */
struct account {
	uint64_t changed[MOST_TRIALS];
	bool kept;
};

struct helper {
	struct helper_plan plan;
	struct offers *offers;
	struct account *account;
	struct child child;
	struct socket_search strays; /* that are not where they were */
};

/* Returns false if the socket is not at that descriptor. */
static bool socket_set(struct socket_search *search, pid_t pid, int descriptor, const void *note)
{
	struct helper *helper = container_of(search, struct helper, strays);
	const struct np_offer *offer = note;
	int result =
		foreign_set_nodelay(pid, descriptor, offer->inode, offers_mark(helper->offers));

	helper->account->changed[helper->plan.choose(helper->plan.context, offer)] += result > 0;
	return result != -EBADF;
}

static void socket_change(void *context, const struct np_offer *offer)
{
	struct helper *helper = context;
	pid_t pid = (pid_t)offer->writer.pid;

	if (helper->plan.choose(helper->plan.context, offer) < 0 ||
	    offer_state(helper->offers, offer) != OFFER_STANDS ||
	    socket_set(&helper->strays, pid, offer->descriptor, offer))
		return;
	helper->strays.found = socket_set;
	search_add(&helper->strays, offer->inode, offer, sizeof(*offer));
	search_in(pid, &helper->strays);
	search_clear(&helper->strays);
}

/* Nagle was holding data on it when it was offered. So if the option is on now, we set it. */
static bool socket_restore(struct socket_search *search, pid_t pid, int descriptor,
			   const void *note)
{
	struct helper *helper = container_of(search, struct helper, strays);
	const struct np_offer *offer = note;
	enum offer_state state = offer_state(helper->offers, offer);

	if (state == OFFER_IN_DOUBT)
		return true;
	if (state == OFFER_STANDS && offer_is_open(helper->offers, offer) &&
	    foreign_set_nodelay(pid, descriptor, offer->inode, 0) < 0)
		return false;
	offer_withdraw(helper->offers, offer);
	return true;
}

static void restore_in_place(void *context, const struct np_offer *offer)
{
	struct helper *helper = context;

	if (helper->plan.choose(helper->plan.context, offer) >= 0 &&
	    !socket_restore(&helper->strays, (pid_t)offer->writer.pid, offer->descriptor, offer))
		search_add(&helper->strays, offer->inode, offer, sizeof(*offer));
}

/* A socket may have been given another number, or to another process, since it was changed. */
static void restore_all(struct helper *helper)
{
	offers_switch(helper->offers, false);
	offers_each(helper->offers, restore_in_place, helper);
	helper->strays.found = socket_restore;
	for (int i = 0; i < SEARCHES && helper->strays.sought; i++)
		procfs_each_process(search_in, &helper->strays);
	search_clear(&helper->strays);
}

/* What is still on the list afterwards was not put back. */
static void leftover_tell(void *context, const struct np_offer *offer)
{
	struct helper *helper = context;
	int index = helper->plan.choose(helper->plan.context, offer);

	if (index >= 0 && offer_is_open(helper->offers, offer))
		helper->plan.left(helper->plan.context, index, offer);
}

/* No terminal, signal or closed pipe may end it, and it must hold up no reader of the output. */
static void helper_detach(void)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, HELPER_NAME);
	strncpy(program_invocation_name, HELPER_NAME, strlen(program_invocation_name));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
}

static __attribute__((noreturn)) void helper_main(struct helper *helper)
{
	struct pollfd watched[] = { { helper->child.channel, POLLIN, 0 },
				    { offers_fd(helper->offers), POLLIN, 0 } };
	int64_t end_us = (int64_t)(clock_ns(CLOCK_MONOTONIC) / 1000 + helper->plan.longest_us);
	const uint32_t *refused = helper->plan.pids;

	helper_detach();
	while (*refused && net_cgroup_join((pid_t)*refused))
		refused++;
	offers_switch(helper->offers, !*refused);
	send(helper->child.channel, refused, sizeof(*refused), MSG_NOSIGNAL);
	while (!*refused && !watched[0].revents &&
	       (int64_t)(clock_ns(CLOCK_MONOTONIC) / 1000) < end_us) {
		offers_take(helper->offers);
		poll(watched, ARRAY_SIZE(watched), 100);
	}
	helper->account->kept = recv(helper->child.channel, &(char){ 0 }, 1, MSG_DONTWAIT) == 1;
	if (!helper->account->kept)
		restore_all(helper);
	_exit(EXIT_DONE);
}

static void helper_free(struct helper *helper)
{
	if (helper->offers)
		offers_close(helper->offers);
	free(helper);
}

struct helper *helper_start(struct probe *probe, const struct helper_plan *plan)
{
	struct helper *helper = xalloc(sizeof(*helper));
	uint32_t refused = 0;

	helper->plan = *plan;
	helper->offers = offers_open(probe, socket_change, helper);
	helper->account = xshare(sizeof(*helper->account));
	if (!helper->offers || !child_fork(&helper->child)) {
		helper_free(helper);
		return NULL;
	}
	if (!helper->child.pid)
		helper_main(helper);
	recv(helper->child.channel, &refused, sizeof(refused), MSG_WAITALL);
	if (!refused)
		return helper;
	access_report(ACCESS_OTHER_CLASS, (pid_t)refused);
	helper_finish(helper, false, NULL, 0);
	return NULL;
}

int helper_fd(const struct helper *helper)
{
	return helper->child.channel;
}

void helper_finish(struct helper *helper, bool keep, struct trial *trials[], size_t count)
{
	if (keep)
		child_release(&helper->child);
	child_finish(&helper->child);
	for (size_t i = 0; i < count; i++) {
		trials[i]->sockets = helper->account->changed[i] ?: trials[i]->sockets;
		trials[i]->kept = helper->account->kept && helper->account->changed[i];
		trials[i]->restored &= !trials[i]->kept;
	}
	if (!helper->account->kept) {
		restore_all(helper);
		offers_each(helper->offers, leftover_tell, helper);
	}
	offers_switch(helper->offers, false);
	helper_free(helper);
}
