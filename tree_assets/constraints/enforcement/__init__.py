"""Making constraints hold in sampled rows, by repairs that change as little of each row as possible."""
