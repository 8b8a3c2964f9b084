# The decoder's sources follow its interface.
