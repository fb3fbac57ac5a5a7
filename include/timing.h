/*
 * Every length of time that decides a result, for the kernel side, live runs and captures alike.
 * All are in microseconds.
 */
#pragma once

#define MS 1000L
#define SECOND 1000000L
#define NS(us) ((us)*1000L)

/* clang-format off */
/* What TCP does. */
#define DELACK_US             (40 * MS)    /* Linux's delayed ACK, on a path of less than that */
#define DELACK_LEAST_US       (38 * MS)    /* that, less what of a tick had passed */
#define DELACK_MOST_US        (220 * MS)   /* 200 ms on Windows and macOS, and a tick */
#define SHORT_DELACK_LEAST_US (9 * MS)     /* Windows in a datacenter takes 10 ms */
#define SHORT_DELACK_MOST_US  (17 * MS)    /* ...or its tick of 15.6 */
#define LONG_DELACK_MOST_US   (270 * MS)   /* lwIP waits for its tick of 250 ms */
#define ACK_LIMIT_US          (520 * MS)   /* RFC 9293 allows 500 ms, and a timer is late */
#define LOSS_PROBE_US         (200 * MS)   /* the least RTO, which one segment's probe waits */
#define JITTER_LEAST_US       (2 * MS)     /* of any path; a quarter of its RTT is added */
#define JITTER_MOST_US        (20 * MS)    /* more would hide half of a delayed ACK */
#define LONGEST_RTT_US        SECOND       /* that the other end's events are waited for */
#define LONGEST_TICK_US       (10 * MS)    /* HZ=100 */
#define SAME_PASS_US          (2 * MS)     /* from a segment's arrival to the push that it causes */
#define AFTER_ACK_US          (100 * MS)   /* past two RTTs, data no longer waited for an ACK */

/* What programs do. */
#define BURST_US              MS           /* segments or writes this close were made together */
#define BACK_TO_BACK_US       (2 * MS)     /* two writes this close could be one */
#define RELAY_US              (2 * MS)     /* from a relay's read to its write */
#define DENSE_WRITE_US        2500         /* a mean gap this short is a stream, not messages */
#define WAKE_US               (3 * MS)     /* for one that was waiting to be woken and to act */
#define NEGLIGIBLE_US         (5 * MS)     /* a wait that nobody notices: the default --min */
#define SOON_US               (10 * MS)    /* for a remote one to answer, on top of the RTT */
#define NEAR_RTT_US           MS           /* under it, the path adds nothing that matters */
#define SNDBUF_LIMITED_US     (100 * MS)   /* a shorter wait for the send buffer is no finding */
#define CLOSED_WINDOW_US      (50 * MS)    /* a reader that keeps up can be away for less */
#define SLOW_EXCHANGE_US      (10 * MS)    /* quicker ones are only sampled */

/* A capture has no socket to read, so it goes by how soon data follows a late ACK. */
#define CAPTURED_LEAST_US     (15 * MS)    /* a shorter delay can't be told from a busy host */
#define CAPTURED_DELACK_US    (30 * MS)    /* a shorter wait may as well have been for a read */
#define KERNEL_US             100          /* at its own end, a kernel is quicker, a program slower */
#define RELEASE_US            250          /* for any kernel to release, or a relay to pass on */
#define BUSY_KERNEL_US        500          /* what a kernel that is short of CPU can add */
#define COPY_US               (10 * MS)    /* a bridge repeats a packet long before TCP does */
#define IN_USE_US             SECOND       /* to forget a connection quiet for less is a loss */
#define CLOCK_GAP_US          (86400 * SECOND) /* a longer gap is another interface's clock */

/* How long and how often a trace looks. */
#define OTHER_END_US          (250 * MS)   /* for the other end's events, on top of two RTTs */
#define LEAD_IN_US            SECOND       /* a reply this long before a stall is in its timeline */
#define SAME_MOMENT_US        SECOND       /* two runs on one host saw one event */
#define BATCH_US              (10 * MS)    /* events gather, so that the kernel seldom wakes us */
#define DOZE_US               (250 * MS)   /* ...and a few may for this long, under the agent */
#define SAMPLE_GAP_US         (40 * MS)    /* between stacks of one process and service */
#define HOST_SAMPLE_GAP_US    (10 * MS)    /* ...of all together */
#define STALL_SAMPLE_GAP_US   (4 * MS)     /* ...and of holds that have become stalls */
#define STARTING_US           (4 * SECOND) /* for a new interpreter to load */
#define STREAM_TRUST_US       (3600 * SECOND) /* until the agent looks at a harmless stream again */
#define FIRST_LOOK_US         (2 * SECOND) /* the agent's spell for a sender that is new to it */
#define OPTION_LOOK_US        (10 * SECOND) /* for a receiver to show that it sets TCP_QUICKACK */
#define HALF_TRIAL_US         (5 * SECOND) /* a hundred stalls of 40 ms */
/* clang-format on */
