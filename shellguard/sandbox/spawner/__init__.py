"""The spawner is the first process in a sandbox, and starts each command there. `handle` is the supervisor's end."""
