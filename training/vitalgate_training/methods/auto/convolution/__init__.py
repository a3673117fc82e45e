"""A small convolutional network, which reads the samples of a window and not its features."""
