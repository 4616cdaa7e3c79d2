"""Scoring a model on subjects that it has not met."""
