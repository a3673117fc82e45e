"""The shell that runs the core: the clock, the broker, the disk and the add-ons."""
