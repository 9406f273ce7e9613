"""Readers for the layouts that users keep data sets in, and the split into sides."""
