"""Our own method: parameters for each domain, learned and judged beside the camera, and the teacher's vote."""
