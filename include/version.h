#ifndef NP_VERSION_H
#define NP_VERSION_H

#define NAGLEPROBE_VERSION "0.1.0"

#endif
