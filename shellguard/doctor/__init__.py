"""`shellguard doctor`: finds out what works on this machine."""
