"""The `bater` command, with one module for each subcommand."""
