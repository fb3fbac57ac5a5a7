/* Tells of the rules: all of them, or those that cover what a trace watched. Changes nothing. */
#pragma once

#include "fix/rule.h"
#include "record/stream.h"

/*
 * Sends a `rule` record for each that is saved or in force. False, with the cause and the remedy in
 * `problem`, if the kernel could not be asked or the file could not be read.
 */
bool survey_all(struct sink *sink, char problem[RULE_TEXT_SIZE]);

/*
 * A stage that sends, before the summary, each rule that covered some of the traffic; or NULL if
 * there is none. Call it while still privileged.
 */
struct sink *survey_stage(void);
