"""The audit trail: typed events, the sinks that they go to, and the one way in which a command is admitted."""
