"""The detector for a served model, judged from outside. docs/results/photos.md has the commands."""
