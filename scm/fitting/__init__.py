"""Params and tables from data, and the model as NumPyro takes it."""
