"""Recordings from files, data sets, the simulator and live devices."""
