"""What each coding agent needs: its wrapper, its hook, its settings, and how it is started."""
