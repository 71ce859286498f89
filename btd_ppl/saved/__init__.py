"""Saved results of every release, back as results."""
