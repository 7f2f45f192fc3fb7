"""Password hashing with argon2id, in bounded memory.

Determined's `det` never sends a password, only a digest of it. So argon2 is given that digest.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

_DET_SALT = "GubPEmmotfiK9TMD6Zdw"  # Public, and the same in every copy of `det`.
_OF_A_DIGEST = " of sha512"

# OWASP's recommended cost.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)

# Threads of their own, not a semaphore: malloc keeps the 19 MiB of each thread that ever hashed.
_workers = ThreadPoolExecutor(max_workers=2, thread_name_prefix="argon2")


def hash_password(password: str) -> str:
    return _workers.submit(_hasher.hash, _digest(password)).result() + _OF_A_DIGEST


def matches(password: str, password_hash: str | None) -> bool:
    if password_hash and is_outdated(password_hash):
        return _verify(password, password_hash)
    return digest_matches(_digest(password), password_hash)


def digest_matches(digest: str, password_hash: str | None) -> bool:
    if password_hash is None or is_outdated(password_hash):
        return False
    return _verify(digest, password_hash.removesuffix(_OF_A_DIGEST))


def is_outdated(password_hash: str | None) -> bool:
    """Earlier releases hashed the password itself."""
    return password_hash is not None and not password_hash.endswith(_OF_A_DIGEST)


def _digest(password: str) -> str:
    return hashlib.sha512((_DET_SALT + password).encode()).hexdigest()


def _verify(secret: str, argon2_hash: str) -> bool:
    try:
        return _workers.submit(_hasher.verify, argon2_hash, secret).result()
    except VerifyMismatchError:
        return False
