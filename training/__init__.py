"""Pretraining, tuning and evaluation."""
