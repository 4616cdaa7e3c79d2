"""The windows that training draws on, their splits and their augmentations."""
