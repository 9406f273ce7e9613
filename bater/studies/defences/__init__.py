"""Reactive prediction, and the comparison between defences."""
