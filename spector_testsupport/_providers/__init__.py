"""Ways to reach a model. Only this package knows HTTP."""
