"""How the observations A_1 ... A_N are stored, one kind of storage a module."""
