/* Reads the records of one recording, as it really arrives, and says what it had to skip. */
#pragma once

#include "os/unzip.h"
#include "recording/decode.h"

enum reader_status { READER_RECORD, READER_END, READER_FAILED };

struct reader;

/* Takes over the descriptor. `name` is for messages, and must outlast the reader. */
struct reader *reader_new(int fd, const char *name);
void reader_free(struct reader *reader);

/* Whether a regular file is a capture, or has what looks like a record in any form and place that
 * is read. */
bool file_holds_recording(const char *path);

/* Findings are left out. READER_FAILED comes after a message. */
enum reader_status reader_next(struct reader *reader, struct parcel *parcel);

/* Warns, naming the file and the line of the last record. After a few, it only counts. */
void reader_warn(struct reader *reader, const char *message);

/* For a file that is a packet capture instead. */
struct unzip *reader_file(const struct reader *reader);

uint64_t reader_position(const struct reader *reader);
