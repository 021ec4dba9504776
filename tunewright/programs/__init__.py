"""Saving and loading programs."""
