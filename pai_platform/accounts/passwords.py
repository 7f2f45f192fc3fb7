"""Password hashing with argon2id, in bounded memory."""

from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

# OWASP's recommended cost.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)

# Threads of their own, not a semaphore: malloc keeps the 19 MiB of each thread that ever hashed.
_workers = ThreadPoolExecutor(max_workers=2, thread_name_prefix="argon2")


def hash_password(password: str) -> str:
    return _workers.submit(_hasher.hash, password).result()


def matches(password: str, password_hash: str | None) -> bool:
    if password_hash is None:
        return False
    try:
        return _workers.submit(_hasher.verify, password_hash, password).result()
    except VerifyMismatchError:
        return False
