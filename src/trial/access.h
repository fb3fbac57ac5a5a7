/* What a trial needs of a process before it changes any of its sockets. */
#pragma once

#include "util/util.h"

enum access { ACCESS_GRANTED, ACCESS_NO_PTRACE, ACCESS_TAKEN, ACCESS_OTHER_CLASS };

/* Keeps other trials off it, for as long as this process or a fork of it lives. */
enum access access_take(pid_t pid);

/* Says why it was not granted, and what to do. Returns whether it was. */
bool access_report(enum access access, pid_t pid);
