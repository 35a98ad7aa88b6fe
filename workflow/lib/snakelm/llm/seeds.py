"""Seeds derived from where a draw happens, so that no random state has to be carried along."""

import xxhash


def derive_seed(*place: object) -> int:
    # 31 bits: every generator and every OpenAI-compatible server takes that.
    return xxhash.xxh3_64_intdigest(repr(place).encode()) >> 33
