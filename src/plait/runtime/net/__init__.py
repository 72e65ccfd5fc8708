"""How ranks find each other, and the connections that carry everything but array data."""
