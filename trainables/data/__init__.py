"""From files to fixed splits of tensors."""
