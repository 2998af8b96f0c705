"""Inferring constraints from the rows. Each is suggested by half of the entities, and confirmed on the other half."""
