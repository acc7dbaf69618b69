"""From named components to one training loss. ``recipe`` can be imported without PyTorch."""
