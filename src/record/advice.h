/* Every piece of advice, as record/causes.h has the causes. */
#pragma once

/*
 * ID, name in records, the one fix, and what else would do.
 * tests/e2e/test_advice.py follows each sentence on a real socket.
 */
/* clang-format off */
#define ADVICE(X) \
	X(NONE, NULL, "Narrow the scope, with --comm or --port, to see them one by one.", "") \
	X(JOIN_WRITES, "join_writes", \
	  "In {writer}: send these writes as one, with one write or writev.", \
	  "Setting TCP_NODELAY there would do as well.") \
	X(JOIN_OR_NODELAY, "join_or_nodelay", "In {writer}: set TCP_NODELAY.", \
	  "Sending these writes as one, with one write or writev, would do as well.") \
	X(NODELAY, "nodelay", "In {writer}: set TCP_NODELAY.", "") \
	X(CONFIGURE, "configure", "{setting}", "") \
	X(MEASURE_FIRST, "measure_first", \
	  "Measure first, with 'nagleprobe try': TCP_NODELAY in {writer} may gain nothing, or " \
	  "even slow it.", "") \
	X(NODELAY_EARLIER, "nodelay_earlier", \
	  "In {writer}: set TCP_NODELAY earlier, before the first write. These sockets got it " \
	  "only after they had stalled.", "") \
	X(QUICKACK_EVERY_READ, "quickack_every_read", "In {writer}: set TCP_NODELAY.", \
	  "Or have {peer} set TCP_QUICKACK before every read. It has set the option, but a " \
	  "prompt reply of its own has since undone that.") \
	X(UNCORK, "uncork", \
	  "In {writer}: clear TCP_CORK right after the last write of each message.", \
	  "TCP_NODELAY won't do instead: a cork overrides it.") \
	X(DROP_MSG_MORE, "drop_msg_more", \
	  "In {writer}: leave MSG_MORE off the write that ends a message.", \
	  "TCP_NODELAY won't do instead: the flag overrides it.") \
	X(SHORTEN_QUEUE, "shorten_queue", \
	  "Set net.ipv4.tcp_autocorking=0 where {writer} runs, so that its bytes wait in the " \
	  "transmit queue once and not twice.", \
	  "Or send each message in one write, or shorten that queue (see 'tc -s qdisc').") \
	X(FIX_LOSS, "fix_loss", \
	  "Find where packets between {name} and {receiver} are lost (see 'ss -ti' and 'nstat').", \
	  "") \
	X(TRACE_SENDER, "trace_sender", \
	  "Run 'nagleprobe --port {port}' on the host of {remote}, to see whether it holds data.", \
	  "") \
	X(TRACE_TUNNEL, "trace_tunnel", \
	  "The route to {remote} is a tunnel, whose own connection may be the one that stalls. " \
	  "Trace the tunnel's process first, as in 'nagleprobe -p openvpn'.", \
	  "If that shows nothing, run 'nagleprobe --port {port}' on the host of {remote}.") \
	X(NODELAY_WONT_HELP, "nodelay_wont_help", "{unwait}", \
	  "TCP_NODELAY won't help: nothing was held.") \
	X(RAISE_SNDBUF, "raise_sndbuf", "In {writer}: leave SO_SNDBUF unset, or raise it.", \
	  "") \
	X(BUFFER_WRITES, "buffer_writes", \
	  "In {writer}: keep TCP_NODELAY, but buffer the writes and send them together.", "") \
	X(LEAVE_NAGLE_ON, "leave_nagle_on", "Nothing to change: leave Nagle on.", "") \
	X(LEAVE_AS_IS, "leave_as_is", "Nothing to change.", "")
/* clang-format on */

#define ADVICE_ID(id, ...) ADVICE_##id,
enum advice { ADVICE(ADVICE_ID) ADVICE_COUNT };
