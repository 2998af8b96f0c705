"""The parts of the codec: a field for each column, and a keeper for each rule."""
