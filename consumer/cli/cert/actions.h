/* What follows `tracewire cert`. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

int tw_cert_new_ca(int argc, char **argv);

int tw_cert_issue(int argc, char **argv);

int tw_cert_revoke(int argc, char **argv);

int tw_cert_show(int argc, char **argv);
