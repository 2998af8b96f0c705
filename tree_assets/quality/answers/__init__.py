"""Whether the same analysis gives the same answer on the copy as on the real rows."""
