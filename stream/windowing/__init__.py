"""Chunks in, windows out: what is new, repeated or restarted, and the window grid."""
