#include "commands/commands.h"

#include <ctype.h>
#include <stdarg.h>

#include "live/census.h"

#define MAX_TIME_US (365 * 24 * 3600e6)
#define MAX_BUFFER (1U << 30)

struct unit {
	const char *name;
	double factor;
};

/* A plain decimal number and one of `units`; negative if it is anything else. */
static double parse_quantity(const char *value, const struct unit *units, size_t count)
{
	size_t digits = strspn(value, "0123456789.");
	char *end;
	double number = strtod(value, &end);

	if (!digits || end != value + digits)
		return -1;
	for (size_t i = 0; i < count; i++)
		if (!strcmp(end, units[i].name))
			return number * units[i].factor;
	return -1;
}

uint64_t value_time_us(const char *option, const char *value)
{
	static const struct unit units[] = {
		{ "us", 1 }, { "ms", 1e3 }, { "s", 1e6 }, { "m", 60e6 }, { "h", 3600e6 },
	};
	double us = strcmp(value, "0") ? parse_quantity(value, units, ARRAY_SIZE(units)) : 0;

	if (us < 0)
		usage_fail("%s '%s' is not a time; give a number and us, ms, s, m or h, as in 5ms",
			   option, value);
	if (us > MAX_TIME_US)
		usage_fail("%s '%s' is too long; the limit is 8760h", option, value);
	return (uint64_t)(us + 0.5);
}

uint64_t value_number(const char *option, const char *value, uint64_t low, uint64_t high)
{
	char *end;
	uint64_t number;

	errno = 0;
	number = strtoull(value, &end, 10);
	if (!isdigit((unsigned char)*value) || *end || errno || number < low || number > high)
		usage_fail("%s '%s' is not a whole number from %" PRIu64 " to %" PRIu64, option,
			   value, low, high);
	return number;
}

/* The kernel takes a power of two, of at least a page. */
uint32_t value_buffer(const char *value)
{
	static const struct unit units[] = {
		{ "", 1 },	  { "k", 1 << 10 }, { "K", 1 << 10 }, { "m", 1 << 20 },
		{ "M", 1 << 20 }, { "g", 1 << 30 }, { "G", 1 << 30 },
	};
	double wanted = parse_quantity(value, units, ARRAY_SIZE(units));
	uint32_t bytes = getpagesize();

	if (wanted < 1 || wanted > MAX_BUFFER)
		usage_fail("--buffer '%s' is not a size up to 1G; give one such as 16M", value);
	while (bytes < wanted)
		bytes *= 2;
	return bytes;
}

/* Spaces separate numbers too, for -p "$(pidof nginx)". A name may have one. */
void value_pids(struct scope *scope, char *list)
{
	const char *separators = list[strspn(list, "0123456789, \n")] ? "," : ", \n";
	char *rest, *word = strtok_r(list, separators, &rest);

	if (!word)
		usage_fail("-p was given nothing; give a PID, a name, a unit or a :PORT");
	for (; word; word = strtok_r(NULL, separators, &rest)) {
		if (scope->pid_count == SCOPE_PIDS)
			usage_fail("-p takes at most %d PIDs; use their parent, --comm or --cgroup",
				   SCOPE_PIDS);
		if (!word[strspn(word, "-0123456789")] && strlen(word) < CONTAINER_ID_LEAST)
			scope->pids[scope->pid_count++] =
				(pid_t)value_number("-p", word, 1, INT32_MAX);
		else if (!census_find(word, scope))
			exit(EXIT_FAILED);
	}
}
