"""The predictor: DoubleEnsemble over LightGBM."""
