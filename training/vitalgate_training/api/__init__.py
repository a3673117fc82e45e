"""What users ask for: train, evaluate, export and predict."""
