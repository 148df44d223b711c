"""The files in which bags are kept, read as far as they are sound. rosbags refuses a damaged file whole."""
