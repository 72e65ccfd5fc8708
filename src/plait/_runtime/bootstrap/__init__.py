"""How ranks learn who they are, and find each other."""
