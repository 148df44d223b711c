"""Learning at the depot: one loop, and the courses that feed it frames and labels."""
