/* What follows `tracewire fleet`. Each gets its own name as argv[0], and returns the exit status.
 */
#pragma once

int tw_fleet_command_agent(int argc, char **argv);

int tw_fleet_command_cancel(int argc, char **argv);

int tw_fleet_command_forget(int argc, char **argv);

int tw_fleet_command_hosts(int argc, char **argv);

int tw_fleet_command_init(int argc, char **argv);

int tw_fleet_command_jobs(int argc, char **argv);

int tw_fleet_command_prune(int argc, char **argv);
int tw_fleet_command_pull(int argc, char **argv);

int tw_fleet_command_record(int argc, char **argv);

int tw_fleet_command_start(int argc, char **argv);

int tw_fleet_command_stop(int argc, char **argv);

int tw_fleet_command_trigger(int argc, char **argv);
