"""The shell script of a trial's tasks. It keeps to what a POSIX shell can do."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from pai_formats.jobs.model import SECRET_MARK

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)

# The last entry of PYTHONPATH is the SDK, which the file's variables and its hook may drop.
_BEFORE = "pai_sdk=${PYTHONPATH##*:}"
_AFTER = """\
if [ -f startup-hook.sh ]; then set -e; . ./startup-hook.sh; set +e; fi
case ":${PYTHONPATH-}:" in
    *":$pai_sdk:"*) ;;
    *) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$pai_sdk" ;;
esac"""


def trial_script(
    command: str, variables: Iterable[tuple[str, str]], links: Mapping[str, str]
) -> str:
    """`links` lead from paths in the code's folder to mounts."""
    exports = (
        f"export {name}={value if SECRET_MARK.fullmatch(value) else shell_word(value)}"
        for name, value in variables
    )
    lines = [_BEFORE, *exports, *(_link(*link) for link in links.items()), _AFTER, command]
    return "\n".join(lines) + "\n"


def shell_word(value: str) -> str:
    """`$NAME` and `${NAME}` stand for a variable that is set. The rest is text."""
    word, position = "", 0
    for found in _VARIABLE.finditer(value):
        word += shlex.quote(value[position : found.start()])
        as_typed = found[0].replace("$", r"\$").replace("}", r"\}")
        word += f'"${{{found[1] or found[2]}-{as_typed}}}"'
        position = found.end()
    return word + shlex.quote(value[position:])


def _link(path: str, mount: str) -> str:
    """Like a mount, it hides what the code has there."""
    link, parent = shlex.quote(f"./{path}"), shlex.quote(f"./{PurePosixPath(path).parent}")
    # A link of the code may lead to the user's home, where `rm` would erase real files.
    guards = (_refusal_if_link(str(above), path) for above in PurePosixPath(path).parents[:-1])
    linking = f"mkdir -p {parent} && rm -rf {link} && ln -s {mount} {link} || exit 125"
    return "\n".join([*guards, linking])


def _refusal_if_link(above: str, path: str) -> str:
    message = f"Nothing can be mounted at {path}: {above} is a link. Change the `container_path`."
    link, words = shlex.quote(f"./{above}"), shlex.quote(message)
    return f"if [ -L {link} ]; then echo {words} >&2; exit 125; fi"
