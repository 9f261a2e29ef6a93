"""Fitters that turn any label model and data into one `Posterior`."""
