"""Examines a network that the user wrote, steadies its answers, and packs it for a bundle as a graph or as code."""
