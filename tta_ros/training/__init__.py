"""Training away from the vehicle: one loop, and the tasks that feed it frames and labels."""
