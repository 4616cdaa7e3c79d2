"""A row a night or a day, from recordings, stored labels, hypnograms or a live stream."""
