"""Candidates, the race between them, and fitting."""
