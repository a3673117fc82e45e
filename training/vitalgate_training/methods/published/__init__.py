"""Five published methods and their stages, each a scikit-learn estimator in a module of its own.

Nothing is imported here, so that a method without a network never loads torch.
"""
