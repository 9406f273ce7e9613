"""The HTTP server behind `bater serve`. Only `options` can be imported without the extra `serve`."""
