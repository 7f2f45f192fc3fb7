"""Logging in with keys, the agent or a password. The password is tried once at most."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from pai_formats.problems import PaiError
from pai_management.remote.refusals import LoginRefusedError, password_expired
from pai_management.remote.routes import Route
from pai_management.remote.streams import SSH_ERRORS

_USUAL_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
# sshd hangs up after a few failures (three, on hardened hosts), and an agent may hold many keys.
_KEYS_BEFORE_PASSWORD = 2
_UNUSABLE_KEY = (ValueError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType)


@dataclass(frozen=True)
class _Offer:
    label: str
    key: paramiko.PKey | None = None
    """None stands for the password."""

    def method_among(self, allowed: Sequence[str]) -> str | None:
        methods = ["publickey"] if self.key else ["password", "keyboard-interactive"]
        return next((method for method in methods if method in allowed), None)


class KeyFiles:
    """Decrypting a key is slow on purpose, so it is done once for all machines."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[Path, str | None], paramiko.PKey | str] = {}
        self._lock = threading.Lock()

    def load(self, path: Path, passphrase: str | None) -> paramiko.PKey | str:
        """The key, or why it cannot be used."""
        with self._lock:
            if (path, passphrase) not in self._loaded:
                self._loaded[path, passphrase] = _read_key(path, passphrase)
            return self._loaded[path, passphrase]


def log_in(transport: paramiko.Transport, route: Route, key_files: KeyFiles) -> None:
    with ExitStack() as cleanup:
        agent_keys: Sequence[paramiko.AgentKey] = ()
        with suppress(paramiko.SSHException, OSError):
            agent_keys = cleanup.enter_context(closing(paramiko.Agent())).get_keys()
        offers, skipped = _offers(route, key_files, agent_keys)
        allowed = ["publickey", "password", "keyboard-interactive"]
        tried = []
        while offer := next((each for each in offers if each.method_among(allowed)), None):
            try:
                allowed = _present(transport, route, offer, allowed)
            except paramiko.BadAuthenticationType as error:
                allowed = list(error.allowed_types)
                continue
            except SSH_ERRORS:
                pass
            if transport.is_authenticated():
                return
            offers.remove(offer)
            tried.append(offer.label)
            if not transport.is_active():
                skipped.append("the rest (the machine hung up)")
                break
        else:
            skipped += [f"{each.label} (it takes only {', '.join(allowed)})" for each in offers]
    raise _refused(route, tried, skipped)


def _offers(
    route: Route, key_files: KeyFiles, agent_keys: Sequence[paramiko.AgentKey]
) -> tuple[list[_Offer], list[str]]:
    """What to try, in order, and what cannot be tried."""
    login = route.login
    if login.key_file and not login.key_file.expanduser().is_file():
        cause = f"The key file {login.key_file} does not exist."
        raise PaiError(route.problem(cause, "Give the path of the private key on this computer."))
    named = [*filter(None, [login.key_file]), *route.identity_files]
    usual = [path for name in _USUAL_KEYS if (path := Path.home() / ".ssh" / name).exists()]
    paths = [path.expanduser() for path in named] or usual

    from_files, skipped = [], []
    for path in paths:
        key = key_files.load(path, login.password)
        if isinstance(key, str):
            skipped.append(f"{path} ({key})")
        else:
            from_files.append(_Offer(str(path), key))

    # A key that cannot be opened here may be waiting, unlocked, in the agent.
    public_halves = "".join(map(_public_half, paths))
    from_agent = [_Offer(f"agent key {key.comment or key.fingerprint}", key) for key in agent_keys]
    listed = [each for each in from_agent if each.key and each.key.get_base64() in public_halves]
    candidates = from_files + listed + ([] if route.identities_only else from_agent)

    distinct: dict[bytes, _Offer] = {}
    for candidate in candidates:
        if candidate.key:
            distinct.setdefault(candidate.key.asbytes(), candidate)
    offers = list(distinct.values())
    if login.password is not None:
        offers.insert(_KEYS_BEFORE_PASSWORD, _Offer("the password"))
    return offers, skipped


def _present(
    transport: paramiko.Transport, route: Route, offer: _Offer, allowed: Sequence[str]
) -> list[str]:
    """Returns the methods that the machine wants as well."""
    if offer.key:
        return transport.auth_publickey(route.username, offer.key)
    password = route.login.password or ""
    if offer.method_among(allowed) == "password":
        return transport.auth_password(route.username, password, fallback=False)
    return _answer_questions(transport, route, password)


def _answer_questions(transport: paramiko.Transport, route: Route, password: str) -> list[str]:
    """The first question gets the password, in whatever language it is asked."""
    questions: list[str] = []

    def answer(_title: str, instructions: str, prompts: Sequence[tuple[str, bool]]) -> list[str]:
        questions.extend(f"{instructions} {prompt}".strip() for prompt, _echo in prompts)
        if len(questions) > 1:
            raise paramiko.AuthenticationException("There is no answer to a second question.")
        return [password] * len(prompts)

    try:
        return transport.auth_interactive(route.username, answer)
    except paramiko.AuthenticationException as error:
        if len(questions) < 2:
            raise
        if any(sign in questions[1].lower() for sign in ("expired", "change", "current")):
            raise password_expired(route) from error
        cause = f"The login asks for more than a password: {questions[1]!r}"
        fix = "Use a key, or an account that needs no second factor."
        raise LoginRefusedError(route.problem(cause, fix)) from error


def _read_key(path: Path, passphrase: str | None) -> paramiko.PKey | str:
    try:
        return paramiko.PKey.from_path(path)
    except OSError as error:
        return str(error.strerror)
    except TypeError:  # How cryptography says that the key is encrypted.
        pass
    except _UNUSABLE_KEY:
        return "not an Ed25519, ECDSA or RSA private key"
    if passphrase:
        with suppress(*_UNUSABLE_KEY):
            # Declared as str, but handed on to cryptography, which takes only bytes.
            return paramiko.PKey.from_path(path, passphrase.encode())  # type: ignore[arg-type]
    return "encrypted: add it to ssh-agent, or give its passphrase as the password"


def _public_half(path: Path) -> str:
    try:
        return Path(f"{str(path).removesuffix('.pub')}.pub").read_text(errors="replace")
    except OSError:
        return ""


def _refused(route: Route, tried: list[str], skipped: list[str]) -> PaiError:
    account = f"{route.username}@{route.hostname}"
    detail = [f"Tried: {', '.join(tried) or 'nothing, as there is no usable key or password'}"]
    detail += [f"Not tried: {reason}" for reason in skipped]
    return LoginRefusedError(
        route.problem(
            f"The SSH login as {route.username} was refused.",
            "Correct the user name, password or key file. "
            f"`ssh -p {route.port} {account}` should get in with the same ones.",
            "\n".join(detail),
        )
    )
