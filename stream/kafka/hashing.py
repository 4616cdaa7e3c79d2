"""The two rules by which Kafka clients choose a key's partition."""

import zlib
from functools import lru_cache


@lru_cache(maxsize=65_536)
def murmur2_partition(key: bytes, partitions: int) -> int:
    """Java's clients, aiokafka and this package."""
    # Imported here, since most commands never need it and start sooner without.
    from aiokafka.partitioner import murmur2

    return int(murmur2(key) & 0x7FFFFFFF) % partitions


def crc32_partition(key: bytes, partitions: int) -> int:
    """librdkafka, and so `kcat`."""
    return zlib.crc32(key) % partitions


def usual_partitions(key: bytes, partitions: int) -> set[int]:
    """Where a key's records lie, whichever of the two rules their sender follows."""
    return {murmur2_partition(key, partitions), crc32_partition(key, partitions)}
