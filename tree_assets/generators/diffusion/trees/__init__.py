"""The denoisers: boosted trees that correct the prior's posterior at each timestep."""
