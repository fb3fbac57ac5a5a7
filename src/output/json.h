/* JSON Lines: the format of a recording. */
#pragma once

#include "record/stream.h"

#define NO_TIME (-1) /* as a record's time, it is left out */

struct sink *json_sink_new(FILE *stream);
