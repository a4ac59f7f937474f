"""Prediction: a readout weighs the graph's evidence against the episodes'."""
