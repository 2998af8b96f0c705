"""What is known of a table before any fit: its columns' kinds, its declared rules, and whom its rows are about."""
