"""The synthetic frames that the demo and the tests use."""
