"""What the rules need to know of a git repository."""
