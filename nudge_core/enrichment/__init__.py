"""Statement text to merchants and categories, and the money that is neither income nor spending."""
