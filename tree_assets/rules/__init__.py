"""The rule language: its syntax tree, and how a tree is parsed, printed and evaluated. It knows no table."""
