"""What the parts on a real broker share."""
