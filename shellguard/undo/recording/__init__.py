"""Makes steps: `watching` where each change is told beforehand, and `scanning` where none is."""
