"""Whether real applications run on the copies of their databases."""
