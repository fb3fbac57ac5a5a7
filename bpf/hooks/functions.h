/* What the two back ends with function probes do with the arguments of the functions they share. */
#pragma once

#include "hooks/segment.h"
#include "hooks/socket.h"
#include "hooks/write.h"

/* A struct, as separate arguments would all be loaded for each write, and most need one. */
struct tcp_push_call {
	struct sock *sk;
	__u64 flags, mss_now, nonagle;
};

/* Every way to write ends in tcp_push(), sendfile too. */
static __always_inline int tcp_push_returned(const struct tcp_push_call *call)
{
	if (!write_was_calm(call->sk, 0, (int)call->nonagle == NAGLE_PUSH) &&
	    write_matters(call->sk))
		on_write(call->sk, (struct write){ .mss = call->mss_now,
						   .more = !!(call->flags & MSG_MORE),
						   .goes_on = (int)call->nonagle == NAGLE_PUSH });
	return 0;
}

static __always_inline int tcp_setsockopt_called(struct sock *sk, int level, int optname,
						 const int *optval)
{
	struct tcp_sock *tp = tcp_of(sk);

	if (tp && option_matters(level, optname))
		on_option(tp, optname, optval);
	return 0;
}

static __always_inline int tcp_getsockopt_called(struct sock *sk, int level, int optname)
{
	if (level == IPPROTO_TCP && optname == TCP_NODELAY)
		offer_note_reading(address_of(sk));
	return 0;
}

#define WITH_SOCKET(sk, handler)                                                                   \
	({                                                                                         \
		struct tcp_sock *tp_ = tcp_of(sk);                                                 \
		if (HOOKS_ENABLED && tp_)                                                          \
			handler(tp_);                                                              \
		0;                                                                                 \
	})
