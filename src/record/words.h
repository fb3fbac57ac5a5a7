/* Phrases that several outputs share. Each fills `text` and returns it, unescaped. */
#pragma once

#include "record/finding.h"

#define DURATION_SIZE 24
#define PHRASE_SIZE 512

/* The same, in room that lasts to the end of the block. */
#define DURATION(us) words_duration(us, (char[DURATION_SIZE]){})
#define WORDS(name, ...) words_##name(__VA_ARGS__, (char[SENTENCE_SIZE]){})

/* "850 us", "43.6 ms", "1.27 s" */
const char *words_duration(uint64_t us, char text[DURATION_SIZE]);

/* "php (4121)", or as much of that as is known. */
const char *words_process(const struct process *process, char text[PHRASE_SIZE]);

/* "pod shop/web-1 container app", "unit nginx.service", or "". */
const char *words_workload(const struct workload *workload, char text[PHRASE_SIZE]);

/* "php (4121) > memcached (903) at 127.0.0.1:11211" */
const char *words_finding(const struct finding *finding, char text[PHRASE_SIZE]);

/* "php (4121)" or "gunicorn (4 processes)" */
const char *words_writer(const struct finding *finding, char text[PHRASE_SIZE]);

/* "10.0.0.1:80", or "10.0.0.1:*" for several ephemeral ports. */
const char *words_service(const struct finding *finding, char text[PHRASE_SIZE]);

/* "16 of 400 exchanges stalled", or "16 stalls" where exchanges were not counted. */
const char *words_stalls(const struct finding *finding, char text[PHRASE_SIZE]);

/* "16 of 400 exchanges stalled, 43.8 ms each, 0.70 s in all" */
const char *words_totals(const struct finding *finding, char text[PHRASE_SIZE]);

/* "16 of 90 requests to :8000 waited for these: typically 350 ms, in up to 8 stalls", or "". */
const char *words_delayed(const struct finding *finding, char text[PHRASE_SIZE]);

/* "nginx > php-fpm, over /run/php.sock", or "" for NULL. */
const char *words_via(const struct via *via, char text[PHRASE_SIZE]);

/* " in 28 of 30 stalls", or "" for all of them. */
const char *words_share(const struct finding *finding, uint64_t stalls, char text[PHRASE_SIZE]);

/* "Nagle + delayed ACK in 28 of 30 stalls" */
const char *words_cause(const struct finding *finding, char text[PHRASE_SIZE]);

/* "35 B, then 11 B twice". `first` is the write before the pattern's, or 0. */
const char *words_sizes(uint32_t first, const struct write_pattern *pattern,
			char text[PHRASE_SIZE]);

/* "12 stalls, 0.52 s; 35 B, then 11 B" */
const char *words_site(const struct site *site, char text[PHRASE_SIZE]);

/* That some of its times are upper bounds, or "". */
const char *words_bounds(const struct finding *finding, char text[PHRASE_SIZE]);

/* Why the captures can't show all that they might, or "". */
const char *words_capture_gap(const struct summary *summary, char text[PHRASE_SIZE]);

/* Whether there were only captures, and they can't show any stall. */
bool summary_is_blind(const struct summary *summary);

/* The far end of one of its connections, as far as the recording gives it. */
const char *words_remote(const struct finding *finding, char text[PHRASE_SIZE]);

/* Why TCP_NODELAY is not worth a trial on this finding; NULL if it is. */
const char *words_objection(const struct finding *finding);

/* Its unit, if that outlasts a restart and its name is safe in a command; or NULL. */
const char *words_lasting_unit(const struct workload *workload);

/* "sudo nagleprobe try -p 4121" */
const char *words_command(const struct finding *finding, const char *command,
			  char text[PHRASE_SIZE]);

/* "Rule 3fa2c1d0 is in force, and has changed 12 sockets: TCP_NODELAY on the connections..." */
const char *words_rule(const struct rule_report *rule, char text[SENTENCE_SIZE]);

const char *words_plural(uint64_t count);

/* "replied promptly" */
const char *words_reason(enum reason reason);

/* "11 B held"; for STEP_SEGMENT and STEP_ACK, the label of the arrow. */
const char *words_step(const struct step *step, char text[PHRASE_SIZE]);
