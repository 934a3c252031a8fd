"""Reading networks from files, and writing models and tables to them."""
