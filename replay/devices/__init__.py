"""Live devices: Lab Streaming Layer, and clocks for stamped samples."""
