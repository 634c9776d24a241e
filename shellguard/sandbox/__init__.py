"""A policy to one neutral confinement plan, the back ends that enforce it, and the sandboxes that they start.

The rest of shellguard uses `SandboxPool` and the `Sandbox` that it returns, with its `FileView` and its `Network`.
Which back end that is, and what it can do, is known only here.
"""
