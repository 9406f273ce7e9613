"""One script a DVC stage. Run as modules, so that the library beside them is the one imported."""

import gc

# Importing PyTorch makes many lasting objects, and searching them for garbage is a quarter of a start.
# The runner puts the usual threshold back.
USUAL_GC_THRESHOLD = gc.get_threshold()
gc.set_threshold(100_000)
