"""The shop: products, search, pages and scores."""
