"""Drawing a row given its context, one field after another (the chain rule).

The context is what has already been drawn, as a matrix of numbers and codes. It is only read: it is never noised or
modelled. `rows` is the entry point. It gives each field a conditional from `categories` or `numbers`, and those are
built from a `classifier` and a `bisection`.
"""
