/* Each command takes its own name as argv[0] and returns the exit status. */
#ifndef NP_COMMANDS_H
#define NP_COMMANDS_H

int trace_main(int argc, char **argv);
int top_main(int argc, char **argv);
int serve_main(int argc, char **argv);
int report_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int demo_main(int argc, char **argv);

#endif
