"""Scoring a program on examples, and comparing the runs."""
