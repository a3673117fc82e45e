"""Tables in formats other than CSV. Each imports its library only when it is called."""
