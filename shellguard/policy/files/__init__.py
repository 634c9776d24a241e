"""Policy files: reading, layers, trust, and other tools' formats."""
