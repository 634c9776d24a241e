"""What comes first on the import path of the shim's interpreter. See `shellguard.session.interpreter`."""
