"""`setup --managed`: wires an agent for every user, through its administrator's settings."""
