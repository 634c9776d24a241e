"""Judges programs, file changes and connections as they happen, through seccomp user notification.

Each call passes through three parts, while the process that made it is held:

1. `decoding` reads the call out of the process, and makes one of the `events`.
2. `deciding` is a pure function from an event and a `GateContext` to one of the `decisions`: allow, deny, ask or
   emulate. `loop` then does the asking, and `emulation` the emulating.
3. The `observers` are told the event and its ruling. Only after that does the call go on, or fail.

A process can change its arguments after they are read, so this catches mistakes. The sandbox is the boundary.
"""
