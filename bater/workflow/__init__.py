"""Creating, upgrading and checking the DVC projects that run the stages."""
