"""How ranks find each other, and open the connections between hosts. The engine moves the data."""
