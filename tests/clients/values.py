"""Random values, of which many are at the edges of their types."""

import datetime
import decimal
import struct

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def whole(random, bits, is_signed=True):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else (0, 2**bits - 1)
    return random.choice([low, high, 0, 1, random.randint(low, high) >> random.randrange(bits)])


def double(random):
    return random.choice([0.0, 5e-324, -1.7e308, float("inf"), random.uniform(-1e6, 1e6)])


def single(random):
    return struct.unpack("f", struct.pack("f", random.uniform(-1e6, 1e6)))[0]


def text(random):
    return "".join(random.choices("a \"'\\\n\t,;%é😀{}", k=random.choice([0, 1, 5, 200])))


def binary(random):
    return random.randbytes(random.choice([0, 1, 130]))


def number(random, precision, scale):
    most = 10**precision - 1
    digits = random.choice([most, -most, 0, -128, 128, random.randint(-most, most)])
    return decimal.Decimal(f"{digits}e-{scale}")


def instant(random, micros=1):
    """Between the years 1653 and 2286, in steps of so many microseconds."""
    return EPOCH + datetime.timedelta(
        microseconds=random.randint(-(10**16), 10**16) // micros * micros
    )


def several(random, make):
    return [make() for _ in range(random.choice([0, 1, 3]))]
