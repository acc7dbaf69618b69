"""A frozen pretrained network encodes each input once, and trials train a head on its features."""
