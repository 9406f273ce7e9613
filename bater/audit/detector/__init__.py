"""The detector's own audit: which few fitting rows would let adversarial images pass?"""
