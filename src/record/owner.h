/*
 * Whose code a frame is. A recording has only its text, so that must tell: the file of a library
 * keeps its path from the folder of libraries, and one of the user's own has no folder.
 */
#pragma once

#include "record/model.h"

/* Of a runtime whose frames are read, as against native code. */
bool frame_is_script(const struct frame *frame);

/* In a shared library. */
bool frame_is_library(const struct frame *frame);

/* What `own` is to be. */
bool frame_is_own(const struct frame *frame);

/* Corrects `own` by what only the whole stack shows. The innermost frame is the first. */
void frames_claim(struct frame *frames, size_t count);

/* If the frame is in a runtime whose own frames are not read, says that; otherwise NULL. */
const char *owner_unread_runtime(const struct frame *frame);

/* The end of a source file's path that a frame keeps. For Java, the path is that of the package. */
const char *owner_path(enum runtime runtime, const char *path);

/* "pymemcache", "java.net" or "libcurl"; "" if the frame names no library. */
const char *owner_library(const struct frame *frame, char *text, size_t size);
