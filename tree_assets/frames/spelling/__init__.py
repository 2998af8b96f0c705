"""Numbers, dates and booleans as people write them."""
