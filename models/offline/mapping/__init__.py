"""Rules that turn a retailer's own messages and columns into Shelfcast's fields."""
