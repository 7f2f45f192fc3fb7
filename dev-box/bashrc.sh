# shellcheck shell=bash disable=SC1090,SC1091
# Read by each interactive shell in the dev-box.

# In a login shell, /etc/profile has just replaced the image's PATH.
[[ $PATH == /opt/venv/bin:* ]] || PATH=/opt/venv/bin:$PATH

. /usr/share/bash-completion/bash_completion
. <(_PAICTL_COMPLETE=bash_source paictl)
. <(_PAI_COMPLETE=bash_source pai)
. <(kubectl completion bash)
