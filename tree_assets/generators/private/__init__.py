"""The differentially private generator. docs/differential-privacy.md gives the argument that it follows.

The guarantee rests on these modules, of which only the last two are given the real rows:

plan        what is declared, and so public
cells       the reading of one cell, which depends on no other cell
questions   what the curator can be asked, and the bin that each value falls in
noise       OpenDP's mechanisms, and the account of what they spend
ownership   the one subject, if any, that each row belongs to
curator     the real rows, of which it gives out only noisy answers

The others work from those answers, so no mistake in them can weaken the guarantee:

measuring   the order of the questions, and their shares of the budget
domains     each column's kind, categories and bins, with `bins` and `references`
marginals   select, measure and fit, as in AIM (McKenna et al., 2022)
mixture     the model that is fitted to the noisy marginals, with its `layout`
model       the fitted generator, with its `measurements`
drawing     the copy, with `batch`, `values`, `invention`, `acceptance` and `rules`
describing  what became of each column, in words
"""
