"""What the ECG detector learns from, and how."""
