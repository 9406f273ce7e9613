"""Defences that purify an image before predicting (onPure, offPure), and the comparison between defences."""
