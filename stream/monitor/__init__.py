"""The live ward view."""
