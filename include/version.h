#pragma once

#define NAGLEPROBE_VERSION "0.2.0"
