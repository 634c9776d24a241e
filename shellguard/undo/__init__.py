"""Saves what each step is about to change, and takes steps back.

    a change is about to happen -> `recording` logs the path's version, and keeps its content
    the step ends               -> `recording` notes the new versions, and writes the step to the `store`
    undo                        -> `restoring` works out what each path is to be, and commits that

Restoring is recorded like any other step.

We work with the user's rights in a tree that the agent can rearrange, so every look at it goes through `disk`, which
follows no link.
"""
