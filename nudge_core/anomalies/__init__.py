"""Who departs from their peers and from their own past."""
