"""Who runs, where, and why the others wait. Pure functions: no I/O, no clock, no state between calls."""
