"""The supervisor: one process a session, outside the sandbox. It judges each command, starts it, and stays with it.

`server` accepts connections, and gives each a thread. `session` holds what lasts between commands, `contexts` what
follows from a policy, and `command/` what belongs to one command. Each class says which threads may touch it.
"""
