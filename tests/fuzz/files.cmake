# What the command line reads from files and from a fleet.
