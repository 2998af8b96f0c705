"""A row's context, which is its ancestors' columns and its children's totals, and the relations that hold in it."""
