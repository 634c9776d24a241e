"""One command, from its request to the end of its last process."""
