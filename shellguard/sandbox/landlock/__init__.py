"""The Landlock back end."""
