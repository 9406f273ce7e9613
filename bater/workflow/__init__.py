"""Making and changing DVC projects. No other part of the library knows of them."""
