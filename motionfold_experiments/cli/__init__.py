"""The `motionfold` program: each command parses its arguments, calls a function and prints."""
