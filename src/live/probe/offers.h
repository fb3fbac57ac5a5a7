/* The sockets that a trial may change: those in scope on which Nagle holds data. */
#pragma once

#include "live/probe/probe.h"

struct offers;

typedef void offer_fn(void *context, const struct np_offer *offer);

/* A fork can use the result too, and keeps the probes alive. NULL after a message. */
struct offers *offers_open(struct probe *probe, offer_fn *handle, void *context);
void offers_close(struct offers *offers);

/* While this is on, each socket is offered once, at its next hold. */
void offers_switch(struct offers *offers, bool on);

/* Becomes readable when offers_take() has offers to hand over. */
int offers_fd(const struct offers *offers);
void offers_take(struct offers *offers);

/* The value for TCP_NODELAY that turns it on, and that the probes know for the tracer's. */
int offers_mark(const struct offers *offers);

enum offer_state {
	OFFER_STANDS,	/* the socket still exists, and its program has left the option alone */
	OFFER_OVER,	/* it is gone, or has the value that its program chose */
	OFFER_IN_DOUBT, /* its program has read the trial's value, and what it wants is not known */
};

enum offer_state offer_state(const struct offers *offers, const struct np_offer *offer);

/* Whether any process still has a descriptor for it. */
bool offer_is_open(const struct offers *offers, const struct np_offer *offer);

void offer_withdraw(struct offers *offers, const struct np_offer *offer);

/* Lists every offer that was not withdrawn. `visit` may withdraw the one that it is given. */
void offers_each(struct offers *offers, offer_fn *visit, void *context);
