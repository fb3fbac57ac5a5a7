/* One frame of a stack: whose code it is, and its text in outputs and recordings. */
#ifndef NP_RECORD_FRAME_H
#define NP_RECORD_FRAME_H

#include "record/model.h"

#define FRAME_SIZE 4096

bool frame_is_script(const struct frame *frame);
bool frame_is_library(const struct frame *frame);

/* What `own` is to be. */
bool frame_is_own(const struct frame *frame);

/* "save at cart.py:41" */
const char *frame_place(const struct frame *frame, char text[FRAME_SIZE]);

/* "save at cart.py:41 (python)" */
const char *frame_format(const struct frame *frame, char text[FRAME_SIZE]);

/* The reverse, for any text that fits. Cuts `text` into the parts that the frame points to. */
struct frame frame_parse(char *text);

#endif
