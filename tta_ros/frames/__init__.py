"""Where frames come from and go to. Nothing here imports torch."""
