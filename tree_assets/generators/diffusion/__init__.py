"""A diffusion model of a table, whose denoisers are a mixture prior corrected by boosted trees.

    encoding/   cells as normal scores and category codes, and back
    process/    the noise schedule, the forward process and the reverse process
    prior/      the mixture, its fit by EM, and its exact posterior at any timestep
    trees/      the XGBoost models that correct that posterior
    refine/     what sharpens a finished row: a Gibbs sweep, structural zeros and the discriminator's odds

`steps` lists the stages in order, and `generator` makes a generator of them.
A row has three forms: a DataFrame, `cells` (a float for each field of the codec),
and `Rows` in the latent space. The trees read `Rows` through a binner.
"""
