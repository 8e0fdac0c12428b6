"""Finding and loading a model, and locating its parts."""
