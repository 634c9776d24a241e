"""What has happened in a project, from its audit trail and its undo steps.

    `period`      chooses the sessions
    `activity`    reads their records: lines, connections and approvals. `refusals` groups what was stopped
    `changes`     reads their steps: the net change in files. `commits` finds those that were made
    `losses`      finds discarded work, and `later` the changed files that run outside the sandbox
    `building`    puts these together, and `diffs` adds the files' text
    `suggestions` turns refusals and approvals into grants, which `remedies` weighs against today's policy
    `objections`  says which grants are never suggested

All text here is as commands and files had it, less secrets. Whoever shows it must escape it.
"""
