"""Two-class predictions with UUIDs for ids, and their labels. Each is a function of its number."""

from hashlib import blake2b

import numpy as np

SETTINGS = ["task=classification", "labels.max_pending=100000000", "labels.wait=30d"]


def _parts(number):
    """The id, the probability of fraud, and a uniform draw."""
    digest = blake2b(b"%d" % number, digest_size=24).digest()
    text = digest.hex().encode()
    id = b"-".join([text[:8], text[8:12], text[12:16], text[16:20], text[20:32]])
    return id, int.from_bytes(digest[16:20]) / 2**32, int.from_bytes(digest[20:]) / 2**32


def event(number):
    id, fraud, _ = _parts(number)
    return b'{"id":"%b","prediction":{"legit":%r,"fraud":%r}}' % (id, 1 - fraud, fraud)


def label(number):
    id, fraud, draw = _parts(number)
    return b'{"id":"%b","label":"%b"}' % (id, b"fraud" if draw < fraud else b"legit")


def shuffled(count, chunk):
    """The numbers below `count` in random order, so many at a time."""
    order = np.arange(count, dtype=np.int32)
    np.random.default_rng(0).shuffle(order)
    return (order[start : start + chunk].tolist() for start in range(0, count, chunk))
