"""From a system call, as numbers and addresses, to an event."""
