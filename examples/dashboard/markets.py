def market(phone: str, dial_code: str) -> str:
    """Whether a customer's number is of the shop's own country."""
    number = "".join(phone.split())
    if number.startswith("00"):
        number = "+" + number[2:]
    is_foreign = number.startswith("+") and not number.startswith(dial_code)
    return "abroad" if is_foreign else "home"
