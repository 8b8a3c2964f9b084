# What the service reads from its peers and from its state folder.
