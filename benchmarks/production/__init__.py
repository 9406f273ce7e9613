"""Models as teams keep and run them, and uploads as people send them."""
