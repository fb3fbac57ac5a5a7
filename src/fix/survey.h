/* Tells of the rules: all of them, or those that cover what a trace watched. Changes nothing. */
#ifndef NP_FIX_SURVEY_H
#define NP_FIX_SURVEY_H

#include "fix/rule.h"
#include "record/stream.h"

/*
 * Sends a `rule` record for each that is saved or in force. False, with the cause and the remedy in
 * `problem`, if the kernel could not be asked or the file could not be read.
 */
bool survey_all(struct sink *sink, char problem[RULE_TEXT_SIZE]);

/* Call it while still privileged. Reads the rules that survey_beside() goes by. */
void survey_begin(void);

/* A source that also sends, before its summary, each rule that covered some of its traffic. */
struct source *survey_beside(struct source *source);

#endif
