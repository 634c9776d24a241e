"""Saves what each step is about to change, and takes steps back.

    a change is about to happen -> `recording` logs the path's version, and `saving` keeps its content
    the step ends               -> `recording` notes the new versions, and writes the step to the `store`
    undo                        -> `planning` works out what each path is to be -> `restoring` commits that

Without a gate, `scanning` finds the changes afterwards. Restoring is recorded like any other step.

We work with the user's rights in a tree that the agent can rearrange, so every look at it goes through `disk`, which
follows no link.
"""
