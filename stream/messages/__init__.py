"""Chunks and records, and their encodings."""
