"""Interventions on the context state, which say why a form fails."""
