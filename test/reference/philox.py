"""Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011)."""

WORD = 2**32
SAMPLE, ACCEPT, RESAMPLE, XTC = range(4)


def philox(counter, key):
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        (a_high, a_low), (c_high, c_low) = (
            divmod(0xD2511F53 * a, WORD),
            divmod(0xCD9E8D57 * c, WORD),
        )
        a, b, c, d = c_high ^ b ^ low, c_low, a_high ^ d ^ high, a_low
        low, high = (low + 0x9E3779B9) % WORD, (high + 0xBB67AE85) % WORD
    return a, b, c, d


def uniform_at(seed, step, purpose=SAMPLE):
    counter = step % WORD, step // WORD % WORD, purpose, 0
    return (philox(counter, (seed % WORD, seed // WORD))[0] >> 8) / 2**24
