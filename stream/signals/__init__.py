"""The kinds of signal: their channels, units, checks, cleaning and resampling."""
