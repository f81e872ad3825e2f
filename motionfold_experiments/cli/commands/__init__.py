"""One module per command. Each has `run_command(arguments)`."""
