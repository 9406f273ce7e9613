"""Readers for the layouts that users keep data sets in."""
