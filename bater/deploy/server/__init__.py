"""The HTTP server behind `bater serve`. All but `options` need the extra `serve`."""
