"""True labels, and scores against them."""
