"""Completion, in each shell, by the script that is installed for it."""

import subprocess

import pytest

CASES = {
    "tenon be": ["bench"],
    "tenon bench model.onnx --pr": ["--precision", "--priority", "--profile", "--prompt"],
    "tenon compile --emit p": ["planned", "proto", "ptx"],
    "tenon check --name run --ju": ["--junit"],
    "tenon token ": ["create", "list", "revoke"],
    "tenon token create a --to": ["--tokens"],
    "tenon serve --ht": ["--http", "--https"],
    "tenon runner --device cuda": ["cuda-emulated", "cuda:0"],
    "tenon completion z": ["zsh"],
    "tenon run --input ": [],  # Which leaves it to the shell's own files.
}

# Bash and Zsh complete only at a terminal, so these do what their line editors would.
COMMANDS = {
    "bash": [
        "-c",
        """source "$0/bash-completion/completions/tenon"; read -ra COMP_WORDS <<< "$1"
        [[ $1 != *" " ]] || COMP_WORDS+=(""); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p tenon | grep -o '_tenon') tenon; echo "${COMPREPLY[@]}" """,
    ],
    "zsh": [
        "-fc",
        """fpath=("$0/zsh/site-functions"); autoload _tenon; compadd() { echo ${(P)2} }; _files() {}
        words=("${(@s: :)1}"); CURRENT=$#words; _tenon""",
    ],
    "fish": [
        "--no-config",
        "-c",
        """source $argv[1]/fish/vendor_completions.d/tenon.fish; complete -C $argv[2]""",
    ],
}


@pytest.mark.parametrize("shell", COMMANDS)
def test_a_shell_completes(prefix, variables, tmp_path, shell):
    (tmp_path / "empty").mkdir()

    def complete(line):
        command = [shell, *COMMANDS[shell], prefix / "share", line]
        return sorted(
            subprocess.check_output(
                command, cwd=tmp_path / "empty", env=variables, text=True
            ).split()
        )

    assert {line: complete(line) for line in CASES} == CASES


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["--precision", "=", "b"], "bfloat16\n"), (["--precision=b"], "--precision=bfloat16\n")],
)
def test_a_value_follows_an_equals_sign(prefix, words, expected):
    assert (
        subprocess.check_output([prefix / "bin/tenon", "--complete", "run", *words], text=True)
        == expected
    )
