"""Numbers as people write them."""


def number(text: str) -> float:
    """The value of a number or of a fraction such as "8/255". Anything else raises ValueError."""
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is neither a number nor a fraction such as 8/255") from None
