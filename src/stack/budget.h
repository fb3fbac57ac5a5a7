/*
 * The processor time that the traced programs' memory and files may cost. Every loop over them asks
 * here, mostly through its reads, so that no input can hang a trace or delay its end.
 */
#pragma once

#include "util/util.h"

/* Stacks share one allowance, which grows back by half of the time that passes. */
void budget_begin_stack(void);
void budget_end_stack(void);

/*
 * A file has an allowance of its own. What it takes counts against the stack around it, though not
 * at first if the stacks' allowance was whole: the first stack of a program has many files to read.
 */
void budget_begin_file(void);
void budget_end_file(void);

/* `steps` of about a read each. Once it is false, it stays so until the end. */
bool budget_allows(unsigned int steps);
