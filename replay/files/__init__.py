"""Readers of EDF and text files."""
