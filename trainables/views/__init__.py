"""A view is one way to see the data. These modules make the one through a frozen, pretrained network: its features."""
