/* What `tracewire sessions` does besides listing. These are called as the subcommands are. */
#pragma once

int tw_sessions_show(int argc, char **argv);

int tw_sessions_get(int argc, char **argv);

int tw_sessions_remove(int argc, char **argv);

int tw_sessions_audit(int argc, char **argv);
