"""Python functions and NumPyro distributions to equations."""
