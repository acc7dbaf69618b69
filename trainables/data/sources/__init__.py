"""One module for each data set or file layout."""
