"""Boosted trees: training them with XGBoost, and predicting with a compiled forest."""
