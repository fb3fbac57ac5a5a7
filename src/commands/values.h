/* Reads the values of options. Each ends the program as bad usage, quoting a wrong one. */
#pragma once

#include "live/probe/config.h"

uint64_t value_time_us(const char *option, const char *value);
uint64_t value_number(const char *option, const char *value, uint64_t low, uint64_t high);
uint32_t value_buffer(const char *value);
void value_pids(struct scope *scope, char *list);

#define usage_fail(...) (log_error(__VA_ARGS__), exit(EXIT_USAGE))
