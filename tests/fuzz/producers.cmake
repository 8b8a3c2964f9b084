# What producers read from the kernel and from their peers.
