/* Compresses a reply as it is read. */
#pragma once

#include "serve/body.h"

/* Takes the value of Accept-Encoding, or NULL. */
bool gzip_accepted(const char *encodings);

/* Takes over the body. */
struct body *gzip_wrap(struct body *plain);
