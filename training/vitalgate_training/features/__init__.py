"""Features of windows, written once as a graph that training and the model file both run."""
