"""What our processes say to one another, and where they meet.

Each message is defined once, as a class: in `commands` between a client and its supervisor, in `control` between the
command line and a supervisor, and in `spawning` between a supervisor and its helpers. `wire` carries them.

The client imports this before every command, so `wire`, `inside` and the messages use only built-in modules.
"""
