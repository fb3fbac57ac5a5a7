#include "trial/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uthash.h>

#include "live/probe/offers.h"
#include "os/foreign.h"
#include "os/net_cgroup.h"
#include "os/procfs.h"
#include "trial/access.h"
#include "util/util.h"

/* Not the tracer's, so that `pkill -9 nagleprobe` spares it. */
#define HELPER_NAME "np-restore"
#define KEEP 'k'
#define SEARCHES 3 /* a socket can move between two processes while they are searched */

/* In memory that both processes share. */
struct account {
	uint64_t changed[MOST_TRIALS];
	bool kept;
};

/* A socket that is not where it was. */
struct stray {
	struct np_offer offer;
	UT_hash_handle hh;
};

struct helper {
	struct helper_plan plan;
	struct offers *offers;
	struct account *account;
	pid_t pid;
	int channel;
	struct stray *strays;
	pid_t searched;
	const struct np_offer *wanted;
	int found;
};

static bool wanted_find(void *context, int descriptor, uint64_t inode)
{
	struct helper *helper = context;

	if (inode == helper->wanted->inode)
		helper->found = descriptor;
	return inode != helper->wanted->inode;
}

static void socket_change(void *context, const struct np_offer *offer)
{
	struct helper *helper = context;
	int index = helper->plan.choose(helper->plan.context, offer), result;
	int mark = offers_mark(helper->offers);
	pid_t pid = (pid_t)offer->writer.pid;

	if (index < 0 || offer_state(helper->offers, offer) != OFFER_STANDS)
		return;
	result = foreign_set_nodelay(pid, offer->descriptor, offer->inode, mark);
	if (result == -EBADF) {
		helper->wanted = offer;
		helper->found = -1;
		foreign_each_socket(pid, wanted_find, helper);
		result = foreign_set_nodelay(pid, helper->found, offer->inode, mark);
	}
	helper->account->changed[index] += result > 0;
}

/* Nagle was holding data on it when it was offered. So if the option is on now, we set it. */
static bool socket_restore(struct helper *helper, const struct np_offer *offer, pid_t pid,
			   int descriptor)
{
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
	struct stray *stray;

	if (helper->plan.choose(helper->plan.context, offer) < 0 ||
	    socket_restore(helper, offer, (pid_t)offer->writer.pid, offer->descriptor))
		return;
	stray = xalloc(sizeof(*stray));
	stray->offer = *offer;
	HASH_ADD(hh, helper->strays, offer.inode, sizeof(offer->inode), stray);
}

static bool restore_if_stray(void *context, int descriptor, uint64_t inode)
{
	struct helper *helper = context;
	struct stray *stray;

	HASH_FIND(hh, helper->strays, &inode, sizeof(inode), stray);
	if (stray && socket_restore(helper, &stray->offer, helper->searched, descriptor)) {
		HASH_DEL(helper->strays, stray);
		free(stray);
	}
	return helper->strays;
}

static void process_search(pid_t pid, void *context)
{
	struct helper *helper = context;

	helper->searched = pid;
	if (helper->strays)
		foreign_each_socket(pid, restore_if_stray, helper);
}

/* A socket may have been given another number, or to another process, since it was changed. */
static void restore_all(struct helper *helper)
{
	offers_switch(helper->offers, false);
	offers_each(helper->offers, restore_in_place, helper);
	for (int i = 0; i < SEARCHES && helper->strays; i++)
		procfs_each_process(process_search, helper);
	HASH_DRAIN(helper->strays, stray, );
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
	struct pollfd watched[] = { { helper->channel, POLLIN, 0 },
				    { offers_fd(helper->offers), POLLIN, 0 } };
	int64_t end_us = (int64_t)(clock_ns(CLOCK_MONOTONIC) / 1000 + helper->plan.longest_us);
	const uint32_t *refused = helper->plan.pids;
	char order = 0;

	helper_detach();
	while (*refused && net_cgroup_join((pid_t)*refused))
		refused++;
	offers_switch(helper->offers, !*refused);
	send(helper->channel, refused, sizeof(*refused), MSG_NOSIGNAL);
	while (!*refused && !watched[0].revents &&
	       (int64_t)(clock_ns(CLOCK_MONOTONIC) / 1000) < end_us) {
		offers_take(helper->offers);
		poll(watched, ARRAY_SIZE(watched), 100);
	}
	helper->account->kept =
		recv(helper->channel, &order, 1, MSG_DONTWAIT) == 1 && order == KEEP;
	if (!helper->account->kept)
		restore_all(helper);
	_exit(EXIT_DONE);
}

static void helper_free(struct helper *helper)
{
	if (helper->offers)
		offers_close(helper->offers);
	if (helper->account != MAP_FAILED)
		munmap(helper->account, sizeof(*helper->account));
	free(helper);
}

static bool helper_fork(struct helper *helper)
{
	int ends[2];

	if (helper->account == MAP_FAILED ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return false;
	helper->pid = fork();
	helper->channel = ends[!helper->pid];
	close(ends[!!helper->pid]);
	if (!helper->pid)
		helper_main(helper);
	if (helper->pid < 0)
		close(helper->channel);
	return helper->pid > 0;
}

struct helper *helper_start(struct probe *probe, const struct helper_plan *plan)
{
	struct helper *helper = xalloc(sizeof(*helper));
	uint32_t refused = 0;

	helper->plan = *plan;
	helper->offers = offers_open(probe, socket_change, helper);
	helper->account = mmap(NULL, sizeof(*helper->account), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (!helper->offers || !helper_fork(helper)) {
		log_error("nothing was changed: can't start the process that puts sockets back: %s",
			  strerror(errno));
		helper_free(helper);
		return NULL;
	}
	recv(helper->channel, &refused, sizeof(refused), MSG_WAITALL);
	if (!refused)
		return helper;
	access_report(ACCESS_OTHER_CLASS, (pid_t)refused);
	helper_finish(helper, false, NULL, 0);
	return NULL;
}

int helper_fd(const struct helper *helper)
{
	return helper->channel;
}

void helper_finish(struct helper *helper, bool keep, struct trial *trials[], size_t count)
{
	if (keep)
		send(helper->channel, &(char){ KEEP }, 1, MSG_NOSIGNAL);
	close(helper->channel);
	waitpid(helper->pid, NULL, 0);
	for (size_t i = 0; i < count; i++) {
		trials[i]->sockets = helper->account->changed[i];
		trials[i]->kept = helper->account->kept && trials[i]->sockets;
		trials[i]->restored = !trials[i]->kept;
	}
	if (!helper->account->kept) {
		restore_all(helper);
		offers_each(helper->offers, leftover_tell, helper);
	}
	offers_switch(helper->offers, false);
	helper_free(helper);
}
