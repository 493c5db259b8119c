"""The last line of a run says what was skipped, and how to get what was missing."""

import collections
import re

from tests.support.quick import LEFT_OUT

_CONDA = "micromamba create -p .tools/servers -c conda-forge minio-server rclone garage seaweedfs"
_NOT_FROM_APT = {
    **dict.fromkeys(("minio", "rclone", "garage", "weed"), _CONDA),
    "azurite-blob": "npm install --prefix .tools/azurite azurite",
}
_APT_PACKAGES = {
    **dict.fromkeys(("ssh-add", "ssh-agent", "ssh-keygen"), "openssh-client"),
    **dict.fromkeys(("sshd", "sftp-server"), "openssh-server"),
    "fusermount3": "fuse3",
    "unshare": "util-linux",
    "xz": "xz-utils",
}


def describe(reasons):
    """Put the reasons of all skipped tests into one line."""
    causes, commands, packages = collections.Counter(), set(), set()
    for reason in reasons:
        if missing := re.fullmatch(r"(\S+) is not on PATH", reason):
            program = missing[1]
            reason = f"no {program}"
            if program in _NOT_FROM_APT:
                commands.add(_NOT_FROM_APT[program])
            else:
                packages.add(_APT_PACKAGES.get(program, program))
        elif reason == LEFT_OUT:
            commands.add("make test")
        causes[reason] += 1
    if not causes:
        return "No test was skipped."
    if packages:
        commands.add(f"apt-get install {' '.join(sorted(packages))}")
    line = f"Skipped: {', '.join(f'{count} ({cause})' for cause, count in causes.most_common())}."
    return f"{line} To run them: {'; '.join(sorted(commands))}" if commands else line


def pytest_unconfigure(config):
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal and terminal.stats.keys() & {"passed", "failed", "skipped"}:
        skipped = terminal.stats.get("skipped", ())
        reasons = [report.longrepr[2].removeprefix("Skipped: ") for report in skipped]
        terminal.write_line(describe([LEFT_OUT] * len(reasons) if config.option.quick else reasons))
