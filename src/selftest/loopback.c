#include "selftest/exchange.h"

#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "os/privilege.h"

static bool loopback_ioctl(unsigned long command, struct ifreq *request)
{
	AUTO_FD fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return ioctl(fd, command, request) == 0;
}

static bool loopback_is_up(void)
{
	struct ifreq request = { .ifr_name = "lo" };

	return loopback_ioctl(SIOCGIFFLAGS, &request) && (request.ifr_flags & IFF_UP);
}

static bool loopback_create(int namespaces)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	return unshare(namespaces) == 0 && loopback_ioctl(SIOCSIFFLAGS, &request);
}

int loopback_enter(void)
{
	/* Without CAP_NET_ADMIN we could enter a new namespace but not bring its interface up. */
	if (privilege_has(CAP_NET_ADMIN) && loopback_create(CLONE_NEWNET))
		return 0;
	return loopback_is_up() || loopback_create(CLONE_NEWUSER | CLONE_NEWNET) ? 0 : -ENETDOWN;
}
