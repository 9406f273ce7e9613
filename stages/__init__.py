"""One script a DVC stage. Run as modules, so that the library beside them is the one imported."""
