"""The macOS back end."""
