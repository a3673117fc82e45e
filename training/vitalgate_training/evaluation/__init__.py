"""Score a method or a model file on subjects that it has not seen."""
