"""Segmentation networks, their norm layers and their source profiles."""
