"""What all monthly assets share: their declaration, their freshness, and the loop that makes them."""
