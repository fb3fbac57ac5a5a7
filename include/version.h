#pragma once

#define NAGLEPROBE_VERSION "0.1.0"
