/* The subcommands. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

int tw_command_attach(int argc, char **argv);

int tw_command_bridge(int argc, char **argv);

int tw_command_cert(int argc, char **argv);

int tw_command_config(int argc, char **argv);

int tw_command_detach(int argc, char **argv);

int tw_command_doctor(int argc, char **argv);

int tw_command_export(int argc, char **argv);

int tw_command_fleet(int argc, char **argv);

int tw_command_flush(int argc, char **argv);

int tw_command_merge(int argc, char **argv);

int tw_command_open(int argc, char **argv);

int tw_command_profile(int argc, char **argv);

int tw_command_record(int argc, char **argv);

int tw_command_report(int argc, char **argv);

int tw_command_sessions(int argc, char **argv);

int tw_command_snapshot(int argc, char **argv);

int tw_command_start(int argc, char **argv);

int tw_command_stats(int argc, char **argv);

int tw_command_status(int argc, char **argv);

int tw_command_stop(int argc, char **argv);

int tw_command_trigger(int argc, char **argv);
