"""All that needs torch: losses, networks, and the loop that fits one to the other."""
