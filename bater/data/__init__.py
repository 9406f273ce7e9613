"""Images as the network sees them: decoding, checking and storing."""
