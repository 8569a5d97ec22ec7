"""Weight edits, activation addition and sentence interventions, and what they do."""
