"""Threat models: how a clean training image becomes the one that the network receives.

params.yaml calls a threat model a `channel`, as Arce, Naveiro and Rios Insua do.
"""
