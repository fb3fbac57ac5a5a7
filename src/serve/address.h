/* The address that the agent listens on. */
#pragma once

#include "record/model.h"

/* "10.0.0.1:9940", "[::1]:9940", "localhost:9940", or ":9940" for every address. */
bool address_parse(const char *text, struct endpoint *endpoint);

/* Returns a listening socket and updates `endpoint` to match it, or returns -1 after a message. */
int address_listen(struct endpoint *endpoint);
