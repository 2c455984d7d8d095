"""The real sops, with age keys that are made for the test."""

import subprocess

from tests.support.documents import text
from tests.support.programs import programs

ONLY_DATA = ("--encrypted-regex", "^(data|stringData)$")


class AgeKey:
    def __init__(self, folder, name="age.agekey"):
        self.bin, self.path = programs("go-sops=3.13", "age"), folder / name
        self._run("age-keygen", "-o", self.path)
        self.recipient = self._run("age-keygen", "-y", self.path).strip()

    def _run(self, program, *arguments, given=""):
        return subprocess.run(
            [self.bin / program, *arguments],
            input=given,
            env={"SOPS_AGE_KEY_FILE": str(self.path)},
            cwd=self.path.parent,
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    def encrypt(self, content, name="a.yaml", flags=ONLY_DATA):
        arguments = ("encrypt", "--age", self.recipient, "--filename-override", name, *flags)
        return self._run("sops", *arguments, given=text(content))

    def edit(self, encrypted, command, *arguments, name="a.yaml"):
        """The file after a command that changes it in place."""
        (file := self.path.parent / name).write_text(encrypted)
        self._run("sops", *command.split(), file, *arguments)
        return file.read_text()

    def hand_over(self, encrypted, to, name="a.yaml"):
        (self.path.parent / ".sops.yaml").write_text(f"creation_rules: [{{age: {to.recipient}}}]")
        return self.edit(encrypted, "updatekeys --yes", name=name)
