"""What the copy gives away about the real rows."""
