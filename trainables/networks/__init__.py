"""One module for each family of networks, and what is needed to look inside one."""
