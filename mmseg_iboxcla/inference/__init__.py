"""Run a trained model: the predictor and its backends."""
