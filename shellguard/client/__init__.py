"""What runs in the caller's process: the shim, finding a session, the terminal, and asking sessions about themselves.

A warm command imports `entry`, `locating` and `main`. Those use only built-in modules, since even `os` costs a tenth
of the command's time.
"""
