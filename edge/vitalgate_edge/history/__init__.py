"""What the gateway remembers: episodes, each wearer's minutes, signal and reviews, in SQLite."""
