"""What the rules say of a command, a path or a host."""
