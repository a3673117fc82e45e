"""From tables and recordings to labelled examples."""
