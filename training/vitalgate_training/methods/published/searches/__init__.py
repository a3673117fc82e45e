"""Population searches behind one interface, `population.Search.minimize`."""
