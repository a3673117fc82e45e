"""What the PPG detector learns from, and how."""
