"""The immutable system of equations that both ways of declaring a model build. Nothing here imports JAX."""
