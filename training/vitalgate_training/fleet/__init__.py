"""Sign new models and push them to gateways."""
