"""The command line: one file a command, with heavy imports inside the commands."""
