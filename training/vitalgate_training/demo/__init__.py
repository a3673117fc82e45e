"""`vitalgate demo`, and the example data that it shares with `vitalgate example`."""
