"""Changes to many files that happen whole or not at all. Nothing here knows of policies, runs or sessions."""
