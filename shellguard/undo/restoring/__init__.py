"""Takes steps back: `planning` changes nothing, and `committing` changes all or nothing."""
