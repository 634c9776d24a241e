"""What the gate does for git, so that it works beside hidden and protected files."""
