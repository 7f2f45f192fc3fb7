"""Why a machine would not give us a shell, or root, in words that lead to the fix."""

from pai_formats.problems import PaiError
from pai_management.remote.routes import Route


class LoginRefusedError(PaiError):
    """Never retried: more attempts would only lock the account."""


def password_expired(route: Route) -> LoginRefusedError:
    return LoginRefusedError(
        route.problem(
            f"The password of {route.username} has expired, and must be changed first.",
            f"Log in once with `ssh -p {route.port} {route.username}@{route.hostname}`, "
            "choose a new password, and give paictl the new one.",
        )
    )


def shell_refused(route: Route, output: str) -> LoginRefusedError:
    if says_expired(output):
        return password_expired(route)
    return LoginRefusedError(
        route.problem(
            f"{route.username} can log in, but gets no shell.",
            "Use an account with an ordinary login shell, no forced command, "
            "and start-up files that wait for no input.",
            last_lines(output),
        )
    )


def sudo_refused(route: Route, output: str) -> LoginRefusedError:
    """`output` is in English, since sudo runs with LC_ALL=C."""
    if says_expired(output):
        return password_expired(route)
    cause, fix = _explain_sudo(route.username, output.lower())
    return LoginRefusedError(route.problem(cause, fix, last_lines(output)))


def last_lines(output: str) -> str:
    return "\n".join(output[-4000:].strip().splitlines()[-20:])


def says_expired(output: str) -> bool:
    signs = ("password has expired", "password is expired", "password change required")
    return any(sign in output.lower() for sign in signs)


def _explain_sudo(user: str, output: str) -> tuple[str, str]:
    if "sudo: not found" in output or "sudo: command not found" in output:
        return "sudo is not installed.", "Install sudo on the machine, or log in as root."
    if "must have a tty" in output:
        return (
            "sudo insists on a terminal (requiretty).",
            f"Run visudo on the machine and add the line: Defaults:{user} !requiretty",
        )
    if "password is required" in output:
        return (
            f"sudo wants the password of {user}, and none is given.",
            f"Give the password, or run visudo on the machine and add: {user} ALL=NOPASSWD: ALL",
        )
    if any(sign in output for sign in ("not in the sudoers", "not allowed to", "may not run")):
        return (
            f"{user} may not run commands as root with sudo.",
            f"As root on the machine: usermod -aG sudo {user} (on the RHEL family: -aG wheel)",
        )
    return (
        f"sudo did not accept the password of {user}.",
        f"Correct the password. On the machine, `sudo true` as {user} should take the same one.",
    )
