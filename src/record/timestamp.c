#include "record/names.h"

#include <ctype.h>

#define LAST_SECOND 253402300799 /* of the year 9999 */

const char *timestamp_format(int64_t time_us, char text[TIMESTAMP_SIZE])
{
	uint64_t since = time_us < 0 ? 0 : time_us;
	time_t seconds = (time_t)(since / SECOND);
	struct tm parts;
	size_t used =
		strftime(text, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));

	snprintf(text + used, TIMESTAMP_SIZE - used, ".%06uZ", (unsigned int)(since % SECOND));
	return text;
}

bool timestamp_parse(const char *text, int64_t *time_us)
{
	struct tm parts = { 0 };
	int64_t fraction = 0, seconds;
	int day;

	text = strptime(text, "%Y-%m-%d", &parts);
	text = text && *text && strchr("Tt ", *text) ? strptime(text + 1, "%T", &parts) : NULL;
	if (!text)
		return false;
	/* strptime() knows no fractions. */
	if (*text == '.')
		for (int64_t worth = SECOND / 10; isdigit((unsigned char)*++text); worth /= 10)
			fraction += worth * (*text - '0');
	text = strptime(strcmp(text, "z") ? text : "Z", "%z", &parts);
	day = parts.tm_mday;
	seconds = parts.tm_sec -
		  parts.tm_gmtoff; /* apart, so that a leap second can't move the day */
	parts.tm_sec = 0;
	seconds += timegm(&parts);
	*time_us = seconds * SECOND + fraction;
	return text && !*text && parts.tm_mday == day && seconds >= 0 && seconds <= LAST_SECOND;
}
