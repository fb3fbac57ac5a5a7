/* page.html and page.css, embedded when the program is built. */
#pragma once

#include "util/util.h"

extern const char html_template[];
extern const char html_style[];
