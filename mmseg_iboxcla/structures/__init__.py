"""Records, box geometry and loss targets. Only `loss_targets` imports torch."""
