/* Finds a loopback interface for the built-in exchange. */
#ifndef NP_SELFTEST_LOOPBACK_H
#define NP_SELFTEST_LOOPBACK_H

/*
 * Moves this process to a network namespace of its own if it may, where no firewall rule or sysctl
 * of the host applies. Returns 0, or -ENETDOWN if there is no loopback to be had.
 */
int loopback_enter(void);

#endif
