/* A frame's text in outputs and recordings. */
#pragma once

#include "record/model.h"

#define FRAME_SIZE 4096

/* "save at cart.py:41" */
const char *frame_place(const struct frame *frame, char text[FRAME_SIZE]);

/* "save at cart.py:41 (python)" */
const char *frame_format(const struct frame *frame, char text[FRAME_SIZE]);

/* The reverse, for any text that fits. Cuts `text` into the parts that the frame points to. */
struct frame frame_parse(char *text);
