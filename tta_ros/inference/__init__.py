"""From a frame to a mask, by pure functions, on the fastest back end that gives the same answer."""
